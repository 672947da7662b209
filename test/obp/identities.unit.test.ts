import { describe, expect, test } from "vitest";
import { V6, V7 } from "../../src/obp/generations.js";
import { MINUTE } from "../../src/policy/periods.js";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { BANKS, InMemoryReplica, tokenOf } from "../harness/in-memory.js";

const respelt = (id, at) => tokenOf(id, `n=${at},`);

function withSuspended(options) {
  const replica = new InMemoryReplica(options);
  replica.grant("suspended", { second: 0 });
  return replica;
}

test.each([
  ["GET", BANKS],
  ["POST", "/obp/v6.0.0/users/verify-credentials"],
])("respellings of a suspended Consumer's token on %s %s cost OBP no more than the allowance", async (method, path) => {
  const replica = withSuspended({ settings: { "identity.wasted_per_minute": 20 } });
  const answers = await times(100, (at) =>
    replica.call(path, { method, headers: respelt("suspended", at), body: "{}" }),
  );
  expect(tally(statuses(answers))).toEqual({ 429: 100 });
  expect(replica.lookUps).toHaveLength(20);
});

describe("when look-ups are slow", () => {
  test("a suspended Consumer is served once as unknown, and its address then no more", async () => {
    const replica = withSuspended();
    replica.lookUpMs = 1300;
    const answers = await times(10, (at) => replica.during(replica.call(BANKS, { headers: respelt("suspended", at) })));
    expect(tally(statuses(answers))).toEqual({ 200: 1, 429: 9 });
    expect((await replica.during(replica.call(BANKS, { headers: tokenOf("acme"), from: "192.0.2.2" }))).status).toBe(
      200,
    );
  });

  test("a call served as unknown is counted to its Consumer once it is named, even past the limit", async () => {
    const replica = new InMemoryReplica();
    replica.grant("acme", { hour: 2 });
    replica.lookUpMs = 1300;
    const answers = await replica.during(atOnce(3, () => replica.call(BANKS, { headers: tokenOf("acme") })));
    expect(answers.map(({ log }) => log.caller)).toEqual(["unknown", "unknown", "unknown"]);
    await replica.pass(400);
    expect(await replica.count("consumer:acme")).toBe(3);
    expect((await replica.call(BANKS, { headers: tokenOf("acme") })).status).toBe(429);
  });

  test("an address that jams the queue delays nobody else, and is charged", async () => {
    const replica = withSuspended();
    replica.lookUpMs = 300;
    const [jam, others] = [[], []];
    for (let step = 0; step < 30; step++) {
      for (let at = 0; at < 120; at++) jam.push(replica.call(BANKS, { headers: respelt("jammer", `${step}-${at}`) }));
      others.push(replica.call(BANKS, { headers: respelt("suspended", step), from: "192.0.2.2" }));
      await replica.pass(100);
    }
    const [jammed, suspended] = await replica.during(Promise.all([Promise.all(jam), Promise.all(others)]));
    expect(suspended.map(({ log }) => log.limiter)).toEqual(others.map(() => "consumer"));
    expect(replica.lookUps.length).toBeLessThan(600 + V7.maxLookUps);
    expect(jammed.at(-1).message).toMatch(/^OBP-10061/);
    expect(replica.failOpens).toEqual([]);
  });

  test.each([
    ["junk", 429],
    ["portal", 200],
  ])(
    "an exempt address that fills the queue with %s tokens gets %i for a call that cannot be looked up",
    async (kind, status) => {
      const replica = withSuspended({ generation: V6, settings: { exempt_addresses: ["192.0.2.1"] } });
      await replica.probe();
      replica.lookUpMs = 20;
      const jam = atOnce(400, (at) => replica.call(BANKS, { headers: tokenOf(`${kind}${at}`) }));
      const last = replica.call(BANKS, { headers: tokenOf("suspended") });
      await replica.during(Promise.all([jam, last]));
      expect((await last).status).toBe(status);
    },
  );

  test("junk gateway tokens that arrive together are bounded like those that arrive in turn", async () => {
    const replica = new InMemoryReplica();
    replica.lookUpMs = 20;
    const answers = await replica.during(atOnce(200, (at) => replica.call(BANKS, { headers: { dauth: `junk${at}` } })));
    expect(tally(statuses(answers))).toEqual({ 200: 10, 429: 190 });
    // The next look-up may begin just before the last failure is counted.
    expect(replica.lookUps.length).toBeOneOf([10, 11]);
  });

  test("a gateway that mints a token for each call is served, at once and past the allowance", async () => {
    const replica = new InMemoryReplica({ settings: { "identity.wasted_per_minute": 20 } });
    replica.lookUpMs = 100;
    const answers = await replica.during(
      atOnce(200, (at) => replica.call(BANKS, { headers: { dauth: `bank.${at}` } })),
    );
    expect(tally(answers.map(({ log }) => log.consumer))).toEqual({ bank: 200 });
  });
});

test("new tokens in their usual spelling are never wasted, and respellings of a valid one are", async () => {
  const replica = new InMemoryReplica({ settings: { "identity.wasted_per_minute": 5 } });
  expect(tally(statuses(await times(20, (at) => replica.call(BANKS, { headers: tokenOf(`portal.${at}`) }))))).toEqual({
    200: 20,
  });
  const padded = (at) => ({ headers: { ...tokenOf("portal"), "consumer-key": `${at}` } });
  expect(tally(statuses(await times(20, (at) => replica.call(BANKS, padded(at)))))).toEqual({ 200: 5, 429: 15 });
});

const consentJwt = (claims, signature = "s") =>
  `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.${signature}`;

describe("one valid credential causes only so many look-ups, when it comes with", () => {
  const start = () => {
    const settings = { "identity.wasted_per_minute": 5, "trust.certificate.peers": ["192.0.2.1"] };
    const replica = new InMemoryReplica({ settings: { ...settings, "auth.rate_limit.enabled": false } });
    // As an OBP does that has gateways switched off: it passes over their tokens, to whatever else is there.
    replica.answerWith = (credential) =>
      /Bearer|Consent|SIWE|CERT/.test(credential) ? [200, undefined, "acme"] : undefined;
    return replica;
  };

  test.each([
    ["the word Bearer inside it", (at) => ({ authorization: `Bearer a.b.${"Bearer".repeat(at)}c` })],
    ["padding that base64 ignores", (at) => ({ authorization: `Bearer a.b.c${"=".repeat(at)}` })],
    ["characters that base64 ignores", (at) => ({ authorization: `Bearer a.b.${"~".repeat(at)}c` })],
    ["another signature on its consent", (at) => ({ "consent-jwt": consentJwt({ jti: "one" }, at) })],
    ["claims that only OBP can read", (at) => ({ "consent-jwt": `e30.${at}.s` })],
    ["junk certificates beside its consent", (at) => ({ "consent-id": "one", "tpp-signature-certificate": `${at}` })],
    ["junk DAuth tokens beside its certificate", (at) => ({ dauth: `junk${at}`, "psd2-cert": "tpp" })],
    ["junk Gateway Login tokens beside it", (at) => ({ authorization: `GatewayLogin ${at}`, siwe: "token=acme" })],
  ])("%s", async (_, headersFor) => {
    const replica = start();
    await times(30, (at) => replica.call(BANKS, { headers: headersFor(at) }));
    expect(replica.lookUps.length).toBeLessThan(10);
  });

  test("an expired JWT added, so that each spelling is soon forgotten", async () => {
    const replica = start();
    const call = (at) => replica.call(BANKS, { headers: respelt("acme", `${at} ${consentJwt({ exp: 1 })}`) });
    await times(5, call);
    await replica.pass(11_000);
    await times(5, call);
    expect(replica.lookUps).toHaveLength(5);
  });

  test("a consent that is sent by its id and then as a JWT is not wasted", async () => {
    const replica = start();
    const answers = await times(40, (at) => {
      const jti = `${Math.floor(at / 2)}`;
      return replica.call(BANKS, { headers: at % 2 ? { "consent-jwt": consentJwt({ jti }) } : { "consent-id": jti } });
    });
    expect(tally(answers.map(({ log }) => log.consumer))).toEqual({ acme: 40 });
  });

  test("but new consents are not wasted, nor a gateway's tokens over mutual TLS", async () => {
    const replica = start();
    const consents = await times(20, (at) =>
      replica.call(BANKS, { headers: { "consent-jwt": consentJwt({ jti: `${at}` }) } }),
    );
    const minted = await times(20, (at) =>
      replica.call(BANKS, { headers: { dauth: `bank.${at}`, "psd2-cert": "gateway" } }),
    );
    expect(tally([...consents, ...minted].map(({ log }) => log.consumer))).toEqual({ acme: 20, bank: 20 });
  });
});

test.each([431, 413, 400])(
  "a credential padded until OBP's server answers its look-up with a bare %i is refused",
  async (status) => {
    const replica = withSuspended({ settings: { exempt_addresses: ["192.0.2.9"] } });
    replica.answerWith = () => [status];
    const headers = tokenOf("suspended", `padding=${"x".repeat(8000)},`);
    const answers = await times(3, (at) => replica.call(BANKS, { headers, from: `192.0.2.${7 + at}` }));
    expect(statuses(answers)).toEqual([431, 431, 431]);
    expect(answers[0].header["x-rate-limit-limit"]).toBeUndefined();
    expect([replica.lookUps.length, replica.failOpens, replica.outage.error]).toEqual([1, [], undefined]);
  },
);

describe("OBP's own failure", () => {
  const call = (replica, token = "suspended") => replica.during(replica.call(BANKS, { headers: tokenOf(token) }));

  test("once does not make a known Consumer anonymous", async () => {
    const replica = withSuspended();
    await call(replica);
    await replica.pass(6 * MINUTE.ms);
    replica.answerWith = () => [401, "OBP-20001: Not logged in."];
    expect((await call(replica)).log.consumer).toBe("suspended");
    replica.answerWith = () => undefined;
    await replica.pass(11_000);
    expect((await call(replica)).log.consumer).toBe("suspended");
  });

  test("that lasts is an outage, in which known Consumers stay known", async () => {
    const replica = withSuspended({ withSession: true });
    await call(replica);
    await replica.pass(6 * MINUTE.ms);
    replica.answerWith = () => [401, "OBP-20001: Not logged in."];
    for (let round = 0; round < 5; round++) {
      expect((await call(replica)).log.consumer).toBe("suspended");
      await call(replica, `junk${round}`);
      expect(replica.outage.error.message).toContain("rejects even the limiter's own credential");
      await replica.pass(11_000);
    }
    replica.answerWith = () => undefined;
    await call(replica);
    expect(replica.outage.error).toBeUndefined();
  });

  test("is told from a revoked token, which becomes anonymous", async () => {
    const replica = withSuspended({ withSession: true });
    await call(replica);
    replica.answerWith = (credential) =>
      credential.includes("suspended") ? [401, "OBP-20001: Not logged in."] : undefined;
    await replica.pass(6 * MINUTE.ms);
    await call(replica);
    await replica.pass(11_000);
    expect((await call(replica)).log.caller).toBe("failed");
    expect(replica.outage.error).toBeUndefined();
  });

  test.each([
    [400, 'Table "CONSUMER" not found'],
    [500, "OBP-50015: The server could not fulfil the request."],
  ])("as %i %s is told from a malformed credential that gets the same", async (...answer) => {
    const replica = new InMemoryReplica({ withSession: true });
    replica.answerWith = (credential) => (credential.includes("sync") ? undefined : answer);
    expect([(await call(replica, "malformed")).log.caller, replica.outage.error]).toEqual(["failed", undefined]);
    await replica.pass(2000);
    replica.answerWith = () => answer;
    expect([(await call(replica, "good")).log.caller, replica.outage.error]).toEqual(["unknown", expect.any(Error)]);
  });
});

describe("on v6", () => {
  const oauth1 = (nonce) => `OAuth oauth_consumer_key="k", oauth_nonce="${nonce}", oauth_signature="s"`;

  test("a caller without the Scope is limited as unknown, remembered, and never charged as junk", async () => {
    const replica = new InMemoryReplica({ generation: V6, settings: { "identity.unknown_per_minute": 3 } });
    replica.answerWith = () => [403, "OBP-20006: User is missing one or more roles: CanGetCurrentConsumer"];
    const answers = await times(4, () => replica.call(BANKS, { headers: tokenOf("acme") }));
    expect(answers.map(({ status, log }) => [status, log.caller])).toEqual(
      [200, 200, 200, 429].map((status) => [status, "unnamed"]),
    );
    expect([replica.lookUps.length, await replica.count("wasted:192.0.2.1", "minute"), replica.failOpens]).toEqual([
      1,
      0,
      [],
    ]);

    replica.answerWith = () => undefined;
    await replica.pass(MINUTE.ms);
    await replica.call(BANKS, { headers: tokenOf("acme") });
    await replica.pass(50);
    expect((await replica.call(BANKS, { headers: tokenOf("acme") })).log.consumer).toBe("acme");
  });

  test("OAuth 1 is never looked up, and is no way round the quota for another credential", async () => {
    const replica = withSuspended({ generation: V6 });
    await replica.probe();
    expect((await replica.call(BANKS, { headers: { authorization: oauth1(1) } })).log.caller).toBe("unnamed");
    expect(replica.lookUps).toEqual([]);
    expect((await replica.call(BANKS, { headers: { authorization: oauth1(2), ...tokenOf("suspended") } })).status).toBe(
      429,
    );
    expect(
      (await replica.call(BANKS, { headers: { authorization: `${oauth1(3)}, DirectLogin token=suspended` } })).status,
    ).toBe(429);
    const beside = await replica.call(BANKS, { headers: { authorization: oauth1(4), ...tokenOf("acme") } });
    expect(beside).toMatchObject({ log: { consumer: "acme" }, edits: { remove: ["authorization"] } });
  });

  test("OBP gets few look-ups at once, and more once it has been upgraded", async () => {
    const replica = new InMemoryReplica({ generation: V6 });
    await replica.probe();
    replica.lookUpMs = 20;
    const burst = (name) =>
      replica.during(
        atOnce(50, (at) => replica.call(BANKS, { headers: tokenOf(`${name}${at}`), from: `192.0.2.${at}` })),
      );
    await burst("before");
    expect(replica.mostAtOnce).toBe(V6.maxLookUps);
    replica.generation = V7;
    await replica.pass(11_000);
    await burst("after");
    expect(replica.mostAtOnce).toBeGreaterThan(V6.maxLookUps);
    replica.generation = V6;
    expect((await replica.during(replica.call(BANKS, { headers: tokenOf("back") }))).log.consumer).toBe("back");
    expect(replica.failOpens).toEqual([]);
  });
});
