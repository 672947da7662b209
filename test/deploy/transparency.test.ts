import { describe, expect, test } from "vitest";
import { V7 } from "../../src/obp/generations.js";
import { linesOf } from "../../src/obp/obp-client.js";
import { send, statuses, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { startStack, useStack } from "../harness/use-stack.js";

const except = (pattern, headers) => headers.filter(([name]) => !pattern.test(name));

describe("the shipped Envoy config", () => {
  const stack = useStack({ settings: { user_consumer_limit_anonymous_access: -1, rate_limiting_per_day: 9 } });

  test("gives OBP the client's headers as they were spelt, and adds only the forwarding ones", async () => {
    const from = newAddress();
    const sent = [
      ["X-Request-ID", "my-own-id"],
      ["PSU-IP-Address", "192.0.2.1"],
      ["x-LOWER_case", "1"],
      ["X-Empty", ""],
    ];
    await stack.call(BANKS, { from, headers: [...sent, ["X-Real-IP", "192.0.2.2"]] });
    expect(stack.seen.at(-1).headers).toEqual([
      ["Host", "bank.example"],
      ...sent,
      ["X-Forwarded-For", from],
      ["X-Forwarded-Proto", "http"],
    ]);
    await stack.call();
    expect(stack.seen.at(-1).headers.map(([name]) => name.toLowerCase())).not.toContain("x-request-id");
  });

  test("serves a client that offers an upgrade to TLS, as Apache HttpClient does", async () => {
    expect((await stack.call(BANKS, { headers: { Connection: "Upgrade", Upgrade: "TLS/1.2" } })).status).toBe(200);
  });

  test.each([BANKS, "/obp/v3.1.0/rate-limiting"])("gives the client one valid Date for %s", async (path) => {
    stack.intercept = (_, response) => void response.setHeader("Date", Array(2).fill(new Date().toUTCString()));
    const dates = linesOf((await stack.call(path)).rawHeaders).filter(([name]) => /^date$/i.test(name));
    expect(dates).toEqual([["Date", expect.stringMatching(/^\w{3}, [^,]+ GMT$/)]]);
  });

  test("sends the rate-limit endpoints to the limiter under any apiPathZero", async () => {
    const { id, call } = stack.consumer();
    stack.intercept = ({ url }) => (url.startsWith("/api/") ? [200, { per_second: {} }] : undefined);
    await call();
    const { json } = await stack.call(`/api/v6.0.0/management/consumers/${id}/call-counters`);
    expect(json.per_day.calls_made).toBe(1);
  });

  test.each([
    ["fails", () => [503, {}]],
    ["drops the connection", (_, response) => void response.destroy()],
  ])("does not retry when OBP %s, even if the client asks it to", async (what, intercept) => {
    stack.intercept = intercept;
    const path = `/obp/v6.0.0/payments?${encodeURIComponent(what)}`;
    const headers = { "x-envoy-retry-on": "5xx,reset", "x-envoy-max-retries": "3" };
    expect((await stack.call(path, { method: "POST", headers })).status).toBe(503);
    expect(stack.seen.filter(({ url }) => url === path)).toHaveLength(1);
  });
});

describe("mode: shadow", () => {
  const consumers = {};
  const stack = useStack({
    replicas: 2,
    settings: { mode: "shadow", "self_service.rate_limit.mode": "enforce", "headers.ietf": true },
    async prepare(stack) {
      consumers.limited = await stack.consumerWith({ hour: 2 });
      consumers.suspended = await stack.consumerWith({ second: 0 });
    },
  });

  test("OBP and the client see what they would without us", async () => {
    stack.intercept = (_, response) =>
      void response.setHeader("X-Rate-Limit-Limit", "OBP's own").setHeader("Server", "obp");
    const { DirectLogin } = consumers.suspended.headers;
    const requests = [
      [BANKS, { headers: { DirectLogin } }],
      [
        BANKS,
        {
          headers: [
            ["DirectLogin", DirectLogin],
            ["DirectLogin", "token=\u00ff"],
            ["PSD2-CERT", "unproven"],
          ],
        },
      ],
      [BANKS, { headers: { DirectLogin, "Consent-JWT": "junk" } }],
      ...Array(5).fill(["/obp/v6.0.0/users", { method: "POST", body: { username: "new" } }]),
    ];
    for (const [path, options] of requests) {
      const view = async (port) => {
        const { status, rawHeaders, body } = await send(port, path, options);
        const atObp = stack.seen.findLast(({ url }) => url !== V7.identityPath);
        return {
          client: { status, body, headers: except(/^(date|connection|correlation-id)$/i, linesOf(rawHeaders)).sort() },
          obp: { url: atObp.url, body: atObp.body, headers: except(/^(connection|x-forwarded-\w+)$/i, atObp.headers) },
        };
      };
      expect(await view(stack.envoy.port)).toEqual(await view(new URL(stack.obp.url).port));
    }
  });

  test("it counts as enforce would, and the log says once what would have been refused", async () => {
    const { id, call } = consumers.limited;
    expect(statuses(await times(8, () => call()))).toEqual(Array(8).fill(200));
    expect((await stack.counters(`consumer:${id}`)).month).toBe(2);
    const trips = () =>
      stack.events("consumer_rate_limit_shadow_trip").filter(({ subject }) => subject === `consumer:${id}`);
    const msg = expect.stringMatching(/^would have refused: OBP-10018: .* 2 requests per hour/);
    await expect.poll(trips).toMatchObject([{ period: "hour", limit: 2, msg }]);
    expect(await stack.metric('shadow_trips_total{limiter="consumer"}')).toBeGreaterThanOrEqual(6);
    expect(await stack.metric("refused_total")).toBe(0);
  });
});

test("mode: off allows all and asks nobody, until it is switched on", async () => {
  const stack = await startStack({
    prepare: (stack) => ({ ...stack.syncSettings(), mode: "off", rate_limiting_per_second: 0 }),
  });
  const { call } = stack.consumer();
  expect(await call()).toMatchObject({ status: 200, limit: undefined });
  expect(stack.seen.map(({ url }) => url)).toEqual([BANKS]);
  expect(
    (await stack.redis.keys(`${stack.name}:*`)).filter((key) => /:(count|identity|traffic|logged):/.test(key)),
  ).toEqual([]);
  expect(await stack.failOpens()).toEqual({ ours: 0, envoys: 0 });

  await stack.configure({ mode: "enforce" });
  await expect.poll(async () => (await call()).status).toBe(429);
});
