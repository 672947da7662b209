import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { V7 } from "../../src/obp/generations.js";
import { MINUTE } from "../../src/policy/periods.js";
import { movableClock } from "../harness/clock.js";
import { grpcClient } from "../harness/grpc.js";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack, useStack } from "../harness/use-stack.js";

const ME = "/obp/v6.0.0/users/current";

/** Every kind of credential that the sample OBP takes, for one Consumer. */
function credentialsOf({ directory, user }, { id, key, token }) {
  const consent = randomUUID();
  directory.consents.set(consent, { consumer: directory.consumers.get(id), user });
  return {
    "Direct Login": { DirectLogin: `token=${token}` },
    "Direct Login in Authorization": { Authorization: `DirectLogin token="${token}"` },
    OAuth2: { Authorization: `Bearer ${directory.sign({ azp: key, exp: Date.now() / 1000 + 600 })}` },
    "Consent-JWT": { "Consent-JWT": consent, "Consumer-Key": key },
    "Consent-Id": { "Consent-Id": consent, "Consumer-Key": key },
    SIWE: { SIWE: `token=${token}` },
    DAuth: { DAuth: directory.sign({ consumer_key: key }) },
    "Gateway Login": { Authorization: `GatewayLogin token="${directory.sign({ app_id: id })}"` },
  };
}

const slowLookUps = (ms) => async (request) => void (request.url === V7.identityPath && (await sleep(ms)));

describe("who is calling", () => {
  let suspended = {};
  const gateway = newAddress();
  const stack = useStack({
    replicas: 2,
    async prepare(stack) {
      stack.directory.gatewayHosts.add(gateway);
      suspended = await stack.consumerWith({ second: 0 });
    },
  });

  test("every kind of credential spends its Consumer's one quota", async () => {
    const consumer = stack.consumer();
    const kinds = Object.entries(credentialsOf(stack, consumer));
    for (const [kind, headers] of kinds)
      expect((await stack.call(ME, { headers, from: gateway })).status, kind).toBe(200);
    expect((await stack.counters(`consumer:${consumer.id}`)).month).toBe(kinds.length);
  });

  test("a forged or junk credential is anonymous, and spends no Consumer's quota", async () => {
    const victim = stack.consumer();
    const real = credentialsOf(stack, victim);
    const claims = Buffer.from(JSON.stringify({ azp: victim.key, aud: victim.id, app_id: victim.id })).toString(
      "base64url",
    );
    const forged = `e30.${claims}.forged`;
    const attempts = [
      { Authorization: `Bearer ${forged}` },
      { Authorization: `GatewayLogin token="${forged}"` },
      { "Consent-JWT": forged, "Consumer-Key": victim.key },
      { "Consumer-Key": victim.key },
      { DirectLogin: `token=${victim.id}` },
      { Authorization: "\u00ff\u00fe junk" },
      { DirectLogin: "" },
      // Real, and known by now, but from an address that OBP does not allow.
      real.DAuth,
    ];
    await stack.call(ME, { headers: real.DAuth, from: gateway });
    const from = newAddress();
    for (const headers of attempts) {
      const answer = await stack.call(ME, { headers, from });
      expect(answer.status).toBeOneOf([400, 401]);
      expect(answer.limit).toBe(1000);
    }
    expect((await stack.counters(`anonymous:${from}`)).hour).toBe(attempts.length);
    expect((await stack.counters(`consumer:${victim.id}`)).month).toBe(1);
  });

  test.each(["newest", "earlier"])("no spelling gets a suspended Consumer served by the %s OBP", async (build) => {
    stack.obp.authenticator.build = build;
    const { key } = suspended;
    const token = stack.directory.addToken({ consumer: stack.directory.consumers.get(suspended.id), user: stack.user });
    const real = credentialsOf(stack, { ...suspended, token });
    const consent = real["Consent-JWT"]["Consent-JWT"];
    const other = stack.consumer();
    const own = ["DirectLogin", `token=${token}`];
    const spellings = [
      ...Object.values(real).map((headers) => Object.entries(headers)),
      [["directlogin", `token="${token}"`]],
      [["DIRECTLOGIN", `token=junk, a=b, token = " ${token} "`]],
      [["Authorization", `xBearerx`], own],
      [["Authorization", real.OAuth2.Authorization.replace("Bearer ", "BearerBearer")]],
      [own, ["DirectLogin", "token=junk"]],
      [own, ["DirectLogin", `token=${other.token}`]],
      [["DirectLogin", "token=junk"], own],
      [own, ["DirectLogin", ""]],
      [
        ["SIWE", `token=${token}`],
        ["SIWE", "token=junk"],
      ],
      [
        ["DAuth", real.DAuth.DAuth],
        ["DAuth", "junk"],
      ],
      [["DirectLogin", `token=${token}, note=\u00ff\u00fe`]],
      [["DirectLogin", `token=${token}, note=\u00c3\u00a9`]],
      [own, ["consent-jwt", "junk"]],
      [own, ["CONSENT-ID", "junk"]],
      [
        ["SIWE", `token=${token}`],
        ["dauth", "junk"],
      ],
      [
        ["Consent-JWT", consent],
        ["Consumer-Key", key],
        ["consent-id", "junk"],
      ],
      [
        ["Consent-JWT", consent],
        ["consent-jwt", "junk"],
        ["Consumer-Key", key],
      ],
      [
        ["Consent-JWT", consent],
        ["Consumer-Key", key],
        ["Consumer-Key", key],
      ],
    ];
    const servedAs = [];
    stack.intercept = (request) => {
      if (!request.url.startsWith(ME)) return;
      servedAs.push(stack.obp.answer({ ...request, url: V7.identityPath })[1].consumer_id);
    };
    const answers = [];
    for (const query of ["", "?berlin-group", "?x=/berlin-group/"]) {
      for (const headers of spellings) {
        // A new address each time, so that the authentication limiter cannot be what stops a gateway's token.
        const from = newAddress();
        stack.directory.gatewayHosts.add(from);
        answers.push(await stack.call(ME + query, { headers, from }));
      }
    }
    stack.obp.authenticator.build = "newest";
    expect(servedAs.length).toBeGreaterThan(0);
    expect(servedAs).not.toContain(suspended.id);
    expect(statuses(answers.slice(0, Object.keys(real).length))).toEqual(Object.keys(real).map(() => 429));
  });

  test("a credential padded until its look-up might fail is refused outright", async () => {
    const headers = { DirectLogin: `token=${suspended.token},padding=${"x".repeat(40_000)}` };
    expect((await stack.call(BANKS, { headers })).json).toEqual({
      code: 431,
      message: expect.stringContaining("32768"),
    });
    expect(stack.lookUps("padding=")).toEqual([]);
  });

  test("a look-up carries the credential headers in OBP's spelling, and the client's address", async () => {
    const from = newAddress();
    const marker = randomUUID();
    const headers = { directlogin: `token=${marker}`, "consumer-key": "k\u00c3\u00a9y", Cookie: "private" };
    await stack.call(ME, { headers, from });
    const sent = stack.lookUps(marker)[0].headers.filter(([name]) => !["host", "connection"].includes(name));
    expect(sent).toEqual([
      ["DirectLogin", `token=${marker}`],
      ["Consumer-Key", "k\u00c3\u00a9y"],
      ["X-Forwarded-For", from],
    ]);
  });

  test("an OBP that takes 500 ms over a look-up causes no fail-open", async () => {
    stack.intercept = slowLookUps(500);
    const token = stack.directory.addToken({ consumer: stack.directory.consumers.get(suspended.id), user: stack.user });
    const strangers = Array.from({ length: 20 }, () => stack.consumer());
    const [refused, served] = await Promise.all([
      atOnce(20, () => stack.call(BANKS, { headers: { DirectLogin: `token=${token}` } })),
      Promise.all(strangers.map(({ call }) => call())),
    ]);
    expect(tally(statuses(refused))).toEqual({ 429: 20 });
    expect(tally(statuses(served))).toEqual({ 200: 20 });
    expect(stack.lookUps(token)).toHaveLength(1);
  });

  test("at the anonymous ceiling a failed credential gets OBP's own answer, which Redis and the log never hold", async () => {
    await stack.configure({ user_consumer_limit_anonymous_access: 1 });
    const secret = `expired-${randomUUID()}`;
    const obpSays = { code: 401, message: `OBP-20001: Invalid or expired token: ${secret}` };
    stack.intercept = (request) => (request.url === V7.identityPath ? [401, obpSays] : undefined);
    const from = newAddress();
    await stack.call(BANKS, { from });
    // Twice, so that one answer comes from the replica that did not ask.
    for (const answer of await times(2, () =>
      stack.call(BANKS, { from, headers: { DirectLogin: `token=${secret}` } }),
    )) {
      expect(answer).toMatchObject({ status: 401, json: obpSays, remaining: 0 });
    }
    expect(stack.lookUps(secret)).toHaveLength(1);

    const keys = await stack.redis.keys(`${stack.name}:*`);
    const everything = [
      keys,
      await stack.redis.mget(keys),
      stack.limiters.map(({ child }) => child.stdout + child.stderr),
    ].join();
    expect(everything).toContain(suspended.id);
    for (const credential of [secret, suspended.token, suspended.key]) expect(everything).not.toContain(credential);
    for (const key of keys) expect(await stack.redis.pttl(key), key).not.toBe(-1);
  });

  test("an address that wastes look-ups gets no more, but its known credentials keep working", async () => {
    await stack.configure({ "identity.wasted_per_minute": 4 });
    const from = newAddress();
    const known = stack.consumer();
    await known.call({ from });
    const wasteful = [{ DirectLogin: "token=junk-1" }, { DirectLogin: "token=junk-2" }];
    wasteful.push({ DirectLogin: `a=1,token=${suspended.token}` }, { DirectLogin: `a=2,token=${suspended.token}` });
    expect(statuses(await times(4, (at) => stack.call(BANKS, { from, headers: wasteful[at] })))).toEqual([
      401, 401, 429, 429,
    ]);

    const stranger = stack.consumer();
    for (const { message } of await times(2, () => stranger.call({ from }))) expect(message).toMatch(/^OBP-10061: /);
    expect(stack.lookUps(stranger.token)).toEqual([]);
    expect(statuses(await times(2, () => known.call({ from })))).toEqual([200, 200]);
    expect((await stranger.call({ from: newAddress() })).status).toBe(200);
  });

  test("a replica that has just started asks OBP nothing about a known credential", async () => {
    const { token, headers, id, call } = stack.consumer();
    await call();
    const fresh = await stack.addLimiter();
    await fresh.ready();
    const http = { method: "GET", path: BANKS, headers: { directlogin: headers.DirectLogin } };
    await grpcClient(fresh.listening.grpc).check({ request: { http } });
    expect((await stack.counters(`consumer:${id}`)).month).toBe(2);
    expect(stack.lookUps(token)).toHaveLength(1);
  });
});

describe("as time passes", () => {
  const start = async (options) => {
    const clock = movableClock();
    const stack = await startStack({
      nodeOptions: clock.nodeOptions,
      settings: { rate_limiting_per_month: 500 },
      ...options,
    });
    return { stack, skip: (ms) => clock.set(stack, Date.now() + ms) };
  };

  test("an answer in use is renewed in the background, and a revoked token stops spending the quota", async () => {
    const { stack, skip } = await start();
    const { token, call } = stack.consumer();
    await call();
    await skip(3 * MINUTE.ms);
    await call();
    expect(stack.lookUps(token)).toHaveLength(1);

    stack.directory.tokens.delete(token);
    await skip(4.5 * MINUTE.ms);
    expect((await call()).limit).toBe(500);
    // One rejection could be OBP's own failure, so it takes a second.
    await expect.poll(() => stack.lookUps(token)).toHaveLength(2);
    await skip(4.7 * MINUTE.ms);
    await expect.poll(async () => (await call()).limit).toBe(1000);
    expect(stack.lookUps(token)).toHaveLength(3);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  });

  test("a failure is remembered for ten seconds, and a JWT never past its exp", async () => {
    const { stack, skip } = await start();
    const bearer = stack.directory.sign({ azp: stack.consumer().key, exp: Date.now() / 1000 + 60 });
    const callBoth = async () => {
      await stack.call(BANKS, { headers: { DirectLogin: "token=junk" } });
      await stack.call(BANKS, { headers: { Authorization: `Bearer ${bearer}` } });
      return [stack.lookUps("junk").length, stack.lookUps(bearer).length];
    };
    expect(await callBoth()).toEqual([1, 1]);
    expect(await callBoth()).toEqual([1, 1]);
    await skip(11_000);
    expect(await callBoth()).toEqual([2, 1]);
    await skip(61_000);
    expect(await callBoth()).toEqual([3, 2]);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  });

  test("while OBP gives no answer, an old one serves for an hour, and strangers get a small allowance", async () => {
    const { stack, skip } = await start({
      settings: { rate_limiting_per_month: 500, "identity.unknown_per_minute": 2 },
    });
    const known = stack.consumer();
    await known.call();
    stack.intercept = (request) => (request.url === V7.identityPath ? [503, {}] : undefined);
    await skip(60 * MINUTE.ms);
    expect(await known.call()).toMatchObject({ status: 200, limit: 500, remaining: 498 });
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);

    await skip(66 * MINUTE.ms);
    const answers = await times(3, () => known.call());
    expect(statuses(answers)).toEqual([200, 200, 429]);
    expect(answers[2].message).toMatch(/^OBP-10018: .* 2 requests per minute while the caller cannot be identified/);
    expect(await stack.metric('fail_opens_total{cause="identity"}')).toBe(2);
    expect(stack.events("outage_began")).toMatchObject([{ msg: expect.stringContaining("answered 503") }]);
  });
});

test("a look-up that outlasts the wait finishes in the background", async () => {
  const stack = await startStack({ settings: { rate_limiting_per_month: 500, "identity.timeout_ms": 100 } });
  const held = [];
  stack.intercept = (request) =>
    request.url === V7.identityPath ? new Promise((release) => held.push(release)) : undefined;
  const { token, call } = stack.consumer();
  expect(await call()).toMatchObject({ status: 200, limit: 600 });
  await expect.poll(() => held).toHaveLength(1);
  held[0]();
  await expect.poll(async () => (await call()).limit).toBe(500);
  expect(stack.lookUps(token)).toHaveLength(1);
  expect((await stack.failOpens()).envoys).toBe(0);
});

test("an OBP without the identity endpoint keeps the replica unready, and is named as the cause", async () => {
  const stack = await startStack({
    ready: false,
    prepare(stack) {
      stack.intercept = ({ url }) => (url.includes("/consumers/current") ? [404, {}] : undefined);
    },
  });
  const cause = expect.stringContaining(`answers 404 to GET ${V7.identityPath}`);
  await expect.poll(() => stack.limiter.probe("/readyz")).toEqual({ status: 503, text: cause });
  expect(stack.events("outage_began")).toMatchObject([{ msg: cause }]);
  expect(await stack.envoy.stat("cluster.limiter.membership_healthy")).toBe(0);

  stack.intercept = undefined;
  await expect.poll(() => stack.envoy.stat("cluster.limiter.membership_healthy")).toBe(1);
});
