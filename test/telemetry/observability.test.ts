import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { atOnce, times } from "../harness/http.js";
import { ROOT } from "../harness/limiter.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { startStack, useStack } from "../harness/use-stack.js";

const stack = useStack({ settings: { rate_limiting_per_day: 5 }, prepare: (stack) => stack.syncSettings() });
const scrape = async () => (await stack.limiter.probe("/metrics")).text;
const seriesIn = (text) => text.match(/^obp_limiter_\S+/gm);

test("the verdict is in Envoy's access log, and no credential is", async () => {
  const { call, id, token } = stack.consumer();
  await times(6, () => call());
  await times(4, () => stack.call(`/obp/v6.0.0/users?token=${token}`, { method: "POST", from: "127.0.0.9" }));
  const secretPaths = [
    "/user_mgt/reset_password/*",
    "/berlin-group/v1.3/consents/*/authorisations/*",
    "/obp/v6.0.0/oidc/clients/*",
    "/obp/v5.0.0/consumer/consent-requests/*/EMAIL/consents",
    "/obp/v4.0.0/users/email/*/terminator",
    "/obp/v5.1.0/users/provider/obp/username/*",
    "/obp/v5.1.0/users/obp/*/lock-status",
  ];
  for (const path of secretPaths) await stack.call(path.replaceAll("*", token));
  await stack.call(`/x;jsessionid=${token}`);
  const last = await stack.call(`/users/a.${token}@bank.example/b.${token}%40bank.example/locks`);
  const lines = await stack.accessLog(19);
  expect(lines.slice(9).map(({ path }) => path)).toEqual([
    "/obp/v6.0.0/users",
    ...secretPaths.map((path) => path.replaceAll("*", token[0])),
    "/x",
    "/users/a/b/locks",
  ]);
  expect(lines.at(-1).correlation_id).toBe(last.headers["correlation-id"]);
  expect(lines[0]).toMatchObject({
    method: "GET",
    path: BANKS,
    status: 200,
    limiter: { verdict: "allowed", consumer: id },
  });
  expect(lines[5]).toMatchObject({
    status: 429,
    limiter: { verdict: "refused", limiter: "consumer", subject: `consumer:${id}` },
  });
  expect(lines[9]).toMatchObject({
    status: 201,
    peer: "127.0.0.9",
    limiter: { verdict: "warned", limiter: "self_service", caller: "anonymous" },
  });
  expect(JSON.stringify(lines)).not.toContain(token);
});

test("the metrics count by limiter and scope, and no traffic adds a series", async () => {
  const before = seriesIn(await scrape());
  const counts = async () => {
    const names = [
      'allowed_total{limiter="consumer"}',
      'near_limit_total{limiter="consumer"}',
      'refused_total{limiter="consumer"}',
      'shadow_trips_total{limiter="self_service",scope="password_reset"}',
      "check_duration_seconds_count",
      'check_duration_seconds_bucket{le="+Inf"}',
    ];
    return Promise.all(names.map((name) => stack.metric(name)));
  };
  const earlier = await counts();
  const { call } = stack.consumer();
  await times(6, () => call());
  await times(5, () => stack.call("/obp/v6.0.0/users/password-reset-url", { method: "POST" }));
  expect((await counts()).map((count, at) => count - earlier[at])).toEqual([5, 2, 1, 2, 11, 11]);
  expect(await stack.metric("redis_duration_seconds_sum")).toBeGreaterThan(0);
  expect(await stack.metric("mirror_age_seconds")).toBeLessThan(30);

  await atOnce(100, (at) => stack.call(`/${at}`, { from: newAddress(), headers: stack.consumer().headers }));
  expect(seriesIn(await scrape())).toEqual(before);
});

test("the alerts, the dashboard and the docs name only metrics and labels that exist", async () => {
  const read = (file) => readFileSync(ROOT + file, "utf8");
  const ours = await scrape();
  const exposed = ours + (await (await fetch(`http://${stack.envoy.admin}/stats/prometheus`)).text());
  const expressions = [
    ...parse(read("deploy/monitoring/alerts.yaml")).groups[0].rules,
    ...JSON.parse(read("deploy/monitoring/dashboard.json")).panels.flatMap(({ targets }) => targets),
  ].map(({ expr }) => expr);
  expect(expressions.length).toBeGreaterThan(20);
  for (const expression of expressions) {
    const labels = /by \((.*?)\)/.exec(expression)?.[1].split(", ") ?? [];
    for (const [selector] of expression.matchAll(/\w+\{.*?\}/g)) expect(exposed).toContain(selector);
    for (const name of expression.replace(/\w+\(|\[.*?\]|\{.*?\}/g, "").match(/\w+_\w+/g)) {
      expect.soft(new RegExp(`^${name}[ {]`, "m").test(exposed), name).toBe(true);
      for (const label of labels) expect(exposed).toMatch(new RegExp(`^${name}\\{.*\\b${label}=`, "m"));
    }
  }
  const documented = [...read("docs/monitoring.md").matchAll(/^\| `(\w+)` \|.*\|.*\|$/gm)].map(([, name]) => name);
  expect(documented.sort()).toEqual(ours.match(/(?<=^# TYPE obp_limiter_)\w+/gm).sort());
});

test("a balancer that is not trusted shows as one private address, and a trusted one does not", async () => {
  const shares = await atOnce(2, async (trusted) => {
    const stack = await startStack({ settings: { "trust.proxy.enabled": trusted === 1 } });
    await atOnce(100, (at) =>
      stack.call(BANKS, { from: "127.0.0.2", headers: { "X-Forwarded-For": `203.0.113.${at % 2}` } }),
    );
    await expect.poll(async () => (await stack.limiter.json("top")).totals.allowed).toBe(100);
    return stack.metric("private_address_share");
  });
  expect(shares).toEqual([1, 0]);
});
