// What Envoy does with a call whose Check gets no answer. The tests share one limiter, and the last of them end it.
import { once } from "node:events";
import { createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { atOnce, tally } from "../harness/http.js";
import { waitFor } from "../harness/processes.js";
import { BANKS, Stack } from "../harness/stack.js";

const MARK = "x-envoy-auth-failure-mode-allowed";
const ALLOWANCE = 5;
const FORWARDER = "127.0.0.77";

const stack = new Stack();
beforeAll(() =>
  stack.start({
    redisUrl: inject("redisUrl"),
    mongoUrl: inject("mongoUrl"),
    settings: { rate_limiting_per_day: 100 },
    editEnvoy(config) {
      const { http_filters } = config.static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
      const filter = (name) => http_filters.find((filter) => filter.name === name).typed_config;
      // An allowance that a test can use up, and that does not refill meanwhile.
      filter("overload").descriptors[0].token_bucket = { max_tokens: ALLOWANCE, fill_interval: "3600s" };
      const [{ predicate }] = filter("unproven_certificate").xds_matcher.matcher_list.matchers;
      const peers = predicate.and_matcher.predicate.at(-1).not_matcher.single_predicate.custom_match.typed_config;
      peers.cidr_ranges.push({ address_prefix: FORWARDER, prefix_len: 32 });
    },
  }),
);
afterAll(() => stack.stop());

const atObp = (name) => stack.seen.at(-1).headers.find(([other]) => other.toLowerCase() === name)?.[1];
const statusesOf = (answers) => tally(answers.map(({ status }) => status));
const withCertificate = { headers: { "PSD2-CERT": "unproven" } };

async function setMode(mode) {
  await stack.configure({ mode });
  const runtime = async () => (await fetch(`http://${stack.envoy.admin}/runtime`)).json();
  const told = async () => (await runtime()).entries["obp_limiter.enforcing"]?.final_value;
  await waitFor("Envoy to hear of the mode", async () => (await told()) === (mode === "enforce" ? "100" : "0"));
}

async function whileFrozen(calls) {
  stack.limiter.child.process.kill("SIGSTOP");
  return calls().finally(() => stack.limiter.child.process.kill("SIGCONT"));
}

describe("with a frozen limiter", () => {
  test("a client's own mark spends none of the allowance, and does not reach OBP", async () => {
    await setMode("enforce");
    const answers = await atOnce(2 * ALLOWANCE, () => stack.call(BANKS, { headers: { [MARK]: "true" } }));
    expect(statusesOf(answers)).toEqual({ 200: 2 * ALLOWANCE });
    expect(atObp(MARK)).toBeUndefined();
  });

  test("calls are served up to the allowance, the rest are shed, and none is counted afterwards", async () => {
    const { id, call, headers } = stack.consumer();
    await call();
    const dodges = [{}, { [MARK]: "false" }, { Connection: MARK }];
    const answers = await whileFrozen(() =>
      atOnce(30, (at) => call({ headers: { ...headers, ...withCertificate.headers, ...dodges[at % 3] } })),
    );
    expect(statusesOf(answers)).toEqual({ 200: ALLOWANCE, 503: 30 - ALLOWANCE });
    expect([atObp(MARK), atObp("psd2-cert")]).toEqual([undefined, undefined]);
    const shed = answers.find(({ status }) => status === 503);
    expect(shed).toMatchObject({ json: { code: 503 }, headers: { "retry-after": "2" } });
    expect(await stack.accessLog(41)).toContainEqual(
      expect.objectContaining({ flags: "RL", correlation_id: shed.headers["correlation-id"] }),
    );
    expect(await stack.envoy.stat("overload.http_local_rate_limit.enforced")).toBe(30 - ALLOWANCE);

    await expect.poll(async () => (await call()).limit).toBe(100);
    expect((await stack.counters(`consumer:${id}`)).day).toBe(2);
  });

  test("nothing is shed or changed in off and shadow mode", async () => {
    await setMode("off");
    await setMode("enforce");
    await setMode("shadow");
    expect(statusesOf(await whileFrozen(() => atOnce(30, () => stack.call(BANKS, withCertificate))))).toEqual({
      200: 30,
    });
    expect(atObp("psd2-cert")).toBe("unproven");
    await setMode("enforce");
  });
});

describe("with no limiter", () => {
  beforeAll(() => stack.limiter.stop());

  test("reports go straight to OBP from the first call on, and writes of penalties do not", async () => {
    const admin = stack.userWith(["CanGetCurrentConsumer", "CanDeleteIpPenalty"]);
    expect((await admin("GET v6.0.0/consumers/current")).status).toBe(200);
    expect((await admin("DELETE v7.0.0/management/ip-penalties/192.0.2.1")).status).toBe(503);
  });

  test("every call is served, though the allowance is spent", async () => {
    expect(statusesOf(await atOnce(30, () => stack.call()))).toEqual({ 200: 30 });
  });

  test("PSD2-CERT reaches OBP only from a proxy that is trusted with it", async () => {
    await stack.call(BANKS, withCertificate);
    expect(atObp("psd2-cert")).toBeUndefined();
    await stack.call(BANKS, { ...withCertificate, from: FORWARDER });
    expect(atObp("psd2-cert")).toBe("unproven");
  });

  test("a replica that drops its connections does not pass for an absent one", async () => {
    const dropper = createServer((socket) => socket.on("error", () => {}).once("data", () => socket.end()));
    onTestFinished(() => void dropper.close());
    await once(dropper.listen(stack.limiter.addresses.grpc), "listening");
    expect(statusesOf(await atOnce(30, () => stack.call()))).toEqual({ 503: 30 });
  });
});
