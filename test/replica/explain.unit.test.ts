import fc from "fast-check";
import { expect, test } from "vitest";
import { BANKS, InMemoryReplica, tokenOf } from "../harness/in-memory.js";

const REQUESTS = [
  [BANKS, {}],
  [BANKS, { headers: tokenOf("acme") }],
  [BANKS, { headers: tokenOf("suspended") }],
  [BANKS, { headers: tokenOf("junk") }],
  [BANKS, { headers: { dauth: "junk" } }],
  ["/obp/v6.0.0/pay", { headers: tokenOf("acme") }],
  ["/obp/v6.0.0/trial", { headers: tokenOf("acme") }],
  ["/obp/v6.0.0/users", { method: "POST" }],
  ["/my/logins/direct", { method: "POST", headers: { directlogin: "username=u,password=p" } }],
  ["/my/logins/siwe", { method: "POST", body: JSON.stringify({ message: `0x${"a".repeat(40)}` }) }],
  ["/obp/v6.0.0/users/verify-credentials", { method: "POST", headers: tokenOf("acme"), body: '{"username":"u"}' }],
  ["/a".repeat(100), {}],
];

test.each(["enforce", "shadow", "off"])(
  "in mode %s, explain's verdict and status are the real call's",
  async (mode) => {
    const replica = new InMemoryReplica({
      routes: [
        { path: "/obp/{version}/pay", group: "payments", cost: 2 },
        { path: "/obp/{version}/trial", group: "trial" },
      ],
      settings: {
        mode,
        user_consumer_limit_anonymous_access: 6,
        "auth.rate_limit.per_user.per_minute": 2,
        groups: { payments: { per_minute: 5 }, trial: { per_minute: 1, mode: "shadow" } },
      },
    });
    replica.grant("acme", { minute: 12 });
    replica.grant("suspended", { second: 0 });
    replica.penalise("192.0.2.3", 4);
    const steps = fc.sample(fc.tuple(fc.constantFrom(...REQUESTS), fc.integer({ min: 1, max: 3 }), fc.nat(19)), {
      seed: 1,
      numRuns: 300,
    });
    const seen = new Set();
    for (const [[path, options], host, wait] of steps) {
      if (wait === 0) await replica.pass(30_000, 30_000);
      const request = { ...options, from: `192.0.2.${host}` };
      const { outcome, decision } = await replica.decider.explain(replica.request(path, request));
      const { status, log } = await replica.call(path, request);
      expect([path, outcome, decision.denial?.status ?? 200]).toEqual([path, log.verdict ?? "allowed", status]);
      seen.add(`${outcome} ${status}`);
    }
    const expected = { enforce: 5, shadow: 3, off: 1 };
    expect(seen.size, [...seen].join()).toBe(expected[mode]);
  },
);

test("explain takes a Consumer with no credential, and says when the call would go unchecked", async () => {
  const replica = new InMemoryReplica();
  replica.grant("suspended", { second: 0 });
  replica.grant("acme", { second: 5 });
  const explain = (consumerId) => replica.decider.explain(replica.request(), consumerId);
  expect(await explain("suspended")).toMatchObject({ outcome: "refused", failOpens: [] });
  replica.counters.peek = () => Promise.reject(new Error("Redis is down"));
  expect(await explain("acme")).toMatchObject({ outcome: "allowed", failOpens: ["redis"] });
  expect(replica.lookUps).toEqual([]);
});
