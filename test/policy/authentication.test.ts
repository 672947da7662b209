import { randomBytes, randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { statuses, tally, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const TRIPPED =
  "OBP-10061: Too Many Requests for authentication. Too many login attempts from this address or for this account.";
const VERIFY = "/obp/v6.0.0/users/verify-credentials";

describe("the authentication limiter", () => {
  const stack = useStack({ replicas: 2 });
  const header = (username, password = "guess") => `username="${username}",password="${password}",consumer_key="k"`;
  const loginWith = (headers, from = newAddress(), path = "/my/logins/direct") =>
    stack.call(path, { method: "POST", from, headers });
  const login = (username, from) => loginWith({ DirectLogin: header(username) }, from);

  test("a login is counted once, by this limiter alone, and is never looked up", async () => {
    const { name, password } = stack.directory.addUser(randomUUID());
    const headers = {
      DirectLogin: `username="${name}", password="${password}", consumer_key="${stack.consumer().key}"`,
    };
    const from = newAddress();
    expect(await loginWith(headers, from)).toMatchObject({ status: 201, limit: 6, remaining: 5 });
    expect(await loginWith(headers, from, "/obp/v6.0.0/my/logins/direct")).toMatchObject({ status: 201, remaining: 4 });
    expect(await stack.redis.keys(`${stack.name}:*${from}`)).toEqual([`${stack.name}:count:auth:address:${from}`]);
    expect(await stack.counters(`auth:address:${from}`)).toMatchObject({ minute: 2, hour: 2 });
    expect(stack.lookUps(name)).toEqual([]);
    expect((await stack.redis.keys("*")).join()).not.toContain(name);
  });

  test("an address gets 10 attempts a minute, and once tripped no longer charges accounts", async () => {
    const from = newAddress();
    expect(tally(statuses(await times(10, () => login(randomUUID(), from))))).toEqual({ 401: 10 });
    const victim = randomUUID();
    for (const answer of await times(8, () => login(victim, from))) {
      expect(answer).toMatchObject({ status: 429, json: { code: 429, message: TRIPPED }, limit: 10, remaining: 0 });
      expect(Number(answer.headers["retry-after"])).toSatisfy((seconds) => seconds >= 1 && seconds <= 60);
    }
    expect(await login(victim)).toMatchObject({ status: 401, limit: 6, remaining: 5 });
  });

  test("an account gets 6 attempts a minute, however its name is spelt or its header repeated", async () => {
    const name = `name-${randomUUID()}`;
    expect(statuses(await times(7, () => login(name)))).toEqual([...Array(6).fill(401), 429]);
    const spellings = [
      { DirectLogin: header(name.toUpperCase()) },
      { DirectLogin: `password=x,username=${name}` },
      { DirectLogin: `DirectLoginusername="${name}` },
      { DirectLogin: `username=other, username="${name}", username="", username =decoy` },
      { DirectLogin: `username=${name},\u00c2\u00a0username=decoy` },
      { Authorization: `DirectLogin ${header(name)}` },
      { DirectLogin: header(name), Authorization: `DirectLogin ${header("decoy")}` },
    ];
    for (const headers of spellings) expect((await loginWith(headers)).message, JSON.stringify(headers)).toBe(TRIPPED);
    expect((await loginWith({ DirectLogin: header(name) }, newAddress(), "/my/logins/%64irect")).status).toBe(429);

    // OBP would take the first line and we the last, so OBP is given one line, which it reads as we did.
    const { password } = stack.directory.addUser(name);
    const real = `username="${name}",password="${password}",consumer_key="${stack.consumer().key}"`;
    expect(
      (
        await loginWith([
          ["DirectLogin", real],
          ["DirectLogin", "username=decoy"],
        ])
      ).status,
    ).toBe(401);
    expect(stack.seen.at(-1).headers.filter(([name]) => name === "DirectLogin")).toHaveLength(1);
  });

  test("a path that only looks like a login meets the quota too", async () => {
    const { id, headers } = stack.consumer();
    const from = newAddress();
    await loginWith(headers, from, "/obp/dynamic-endpoint/x/..%2F..%2F..%2Fmy%2Flogins%2Fdirect");
    expect((await stack.counters(`auth:address:${from}`)).minute).toBe(1);
    expect((await stack.counters(`consumer:${id}`)).month).toBe(1);
  });

  test("a SIWE login counts by the address in its message", async () => {
    const wallet = randomBytes(20).toString("hex");
    const siwe = (address, chain, path = "/my/logins/siwe", bytes = 0) => {
      const message = `bank.example wants you to sign in:\n0x${address}\n\nChain ID: ${chain}\nNonce: 1`;
      const body = JSON.stringify({ message, signature: "0x0" }).padEnd(bytes);
      return stack.call(path, { method: "POST", from: newAddress(), body });
    };
    expect(statuses(await times(6, () => siwe(wallet, 1)))).toEqual(Array(6).fill(400));
    expect((await siwe(wallet.toUpperCase(), 1)).message).toBe(TRIPPED);
    expect((await siwe(wallet, 1, "/my/logins/%73%69we?x=1")).message).toBe(TRIPPED);
    expect((await siwe(wallet, 5)).status).toBe(400);
    // Envoy shows all that the limiter reads, and a body that it cut short does not pass for a whole one.
    expect((await siwe(wallet, 1, undefined, 4096)).message).toBe(TRIPPED);
    expect((await siwe(wallet, 1, undefined, 8000)).status).toBe(400);
  });

  test("verify-credentials counts by account, per provider and asking Consumer, and goes on to the quota", async () => {
    const keycloak = stack.consumer();
    stack.user.roles.push("CanVerifyUserCredentials");
    const from = newAddress();
    const verify = (body, path = VERIFY) => stack.call(path, { method: "POST", from, headers: keycloak.headers, body });
    expect(tally(statuses(await times(12, () => verify({ username: randomUUID(), provider: "p" }))))).toEqual({
      401: 12,
    });
    expect((await stack.counters(`consumer:${keycloak.id}`)).month).toBe(12);

    const username = randomUUID();
    await times(6, () => verify({ username, provider: "http://bank" }));
    expect((await verify({ username, provider: "http%3A%2F%2Fbank" })).message).toBe(TRIPPED);
    const escaped = `/obp/v6.0.0/${"users/verify-credentials".replace(/[^/]/g, (letter) => `%${letter.charCodeAt(0).toString(16)}`)}`;
    expect((await verify({ username, provider: "http://bank" }, escaped)).message).toBe(TRIPPED);
    expect((await verify({ username, provider: "http://bank" }, `${VERIFY}.json`)).message).toBe(TRIPPED);
    expect((await verify({ username, provider: "other" })).status).toBe(401);

    const victim = { username: randomUUID(), provider: "p" };
    for (const headers of [{}, stack.consumer().headers]) {
      expect(
        (await times(7, () => stack.call(VERIFY, { method: "POST", from: newAddress(), headers, body: victim }))).at(-1)
          .status,
      ).toBe(429);
    }
    expect((await verify(victim)).status).toBe(401);

    const padded = { padding: "x".repeat(300_000), username, provider: "http://bank" };
    expect(statuses(await times(7, () => verify(padded))).at(-1)).toBe(429);
  });

  describe.each([
    ["DAuth", (token) => ({ DAuth: token })],
    ["Gateway Login", (token) => ({ Authorization: `GatewayLogin token="${token}"` })],
  ])("%s", (_, headersOf) => {
    const call = (token, from, path = BANKS) => stack.call(path, { from, headers: headersOf(token) });
    const mint = ({ id, key }) =>
      stack.directory.sign({
        app_id: id,
        consumer_key: key,
        login_user_name: "one",
        smart_contract_address: "one",
        jti: randomUUID(),
      });

    test("a gateway that mints a valid token per call is never throttled as a login attack", async () => {
      const from = newAddress();
      stack.directory.gatewayHosts.add(from);
      const consumer = stack.consumer();
      expect(tally(statuses(await times(120, () => call(mint(consumer), from))))).toEqual({ 200: 120 });
      expect(await stack.counters(`auth:address:${from}`)).toBeNull();

      expect(statuses(await times(11, () => call(randomUUID(), from))).at(-1)).toBe(429);
      expect((await call(mint(consumer), from)).status).toBe(200);
    });

    test("failed tokens trip their address, which is then refused before verification", async () => {
      const from = newAddress();
      const guesses = Array.from({ length: 12 }, () => randomUUID());
      // A lesser credential beside a valid one verifies nothing about the address.
      await stack.call(BANKS, { from, headers: { ...stack.consumer().headers, ...headersOf("junk") } });
      const answers = await times(12, (at) => call(guesses[at], from, at % 2 ? BANKS : "/obp/v6.0.0/root"));
      expect(statuses(answers)).toEqual([...Array(10).fill(401), 429, 429]);
      expect(answers[10].message).toBe(TRIPPED);
      expect(stack.lookUps(guesses[10])).toEqual([]);
    });

    test("failed tokens trip the account that they name, but never against one that verifies", async () => {
      const valid = mint(stack.consumer());
      expect(statuses(await times(7, (at) => call(`${valid}${at}`, newAddress())))).toEqual([
        ...Array(6).fill(401),
        429,
      ]);
      const from = newAddress();
      stack.directory.gatewayHosts.add(from);
      expect((await call(valid, from)).status).toBe(200);
    });
  });

  test("the hour has a limit too", async () => {
    await stack.configure({ "auth.rate_limit.per_ip.per_hour": 2 });
    const from = newAddress();
    const answers = await times(3, () => login(randomUUID(), from));
    expect(answers[2]).toMatchObject({ status: 429, limit: 2 });
    expect(answers[2].reset).toBeGreaterThan(3500);
  });

  test("in shadow mode it only logs, and switched off it counts nothing", async () => {
    await stack.configure({ "auth.rate_limit.mode": "shadow", "auth.rate_limit.per_ip.per_minute": 1 });
    const from = newAddress();
    expect(statuses(await times(3, () => login(randomUUID(), from)))).toEqual([401, 401, 401]);
    await expect
      .poll(() => stack.events("auth_rate_limit_shadow_trip"))
      .toMatchObject([{ subject: `auth:address:${from}` }]);

    await stack.configure({ "auth.rate_limit.enabled": false, "auth.rate_limit.per_ip.per_minute": 1 });
    expect((await login(randomUUID(), from)).status).toBe(401);
    expect((await stack.counters(`auth:address:${from}`)).minute).toBe(3);
  });
});
