import { describe, expect, test } from "vitest";
import { RedisPenalties } from "../../src/stores/penalties/redis-penalties.js";
import { statuses, times } from "../harness/http.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { penaltyOn, redisConnection } from "../harness/stores.js";
import { useStack } from "../harness/use-stack.js";

describe("IP penalties", () => {
  const stack = useStack({ replicas: 2, settings: { "trust.proxy.enabled": true } });
  const store = async () => new RedisPenalties(await redisConnection({ keyPrefix: `${stack.name}:` }));
  const as = (address, path = BANKS, { headers, ...options } = {}) =>
    stack.call(path, { from: "127.200.0.1", headers: { "X-Forwarded-For": address, ...headers }, ...options });
  /** On both replicas, since Envoy takes them in turn. */
  const twice = (address) => async () => statuses(await times(2, () => as(address)));

  /** A second penalty shows when the first has reached both replicas, without using up any of its calls. */
  const penalise = async (...penalties) => {
    const marker = newAddress();
    await (await store()).add([...penalties, penaltyOn(marker, 0)]);
    await expect.poll(() => times(2, () => as(marker)), { timeout: 1000 }).toMatchObject([{ limit: 0 }, { limit: 0 }]);
  };

  test("a penalty limits an address per minute on every replica, with OBP-10062, until it is removed", async () => {
    const penalty = penaltyOn("192.0.2.1", 1);
    await penalise(penalty);
    const [served, refusal] = await times(2, () => as("192.0.2.1"));
    expect(served.status).toBe(200);
    expect(refusal).toMatchObject({
      status: 429,
      limit: 1,
      remaining: 0,
      headers: { "retry-after": `${refusal.reset}` },
    });
    expect(refusal.message).toBe(
      "OBP-10062: Too Many Requests. This address is under a temporary rate limit set by an operator. " +
        `This address is limited to 1 requests per minute until ${new Date(penalty.expiresAt).toISOString()}.`,
    );
    expect((await as("192.0.2.2")).status).toBe(200);
    await (await store()).remove(["192.0.2.1"]);
    await expect.poll(twice("192.0.2.1"), { timeout: 1000 }).toEqual([200, 200]);
  });

  test("0 refuses everything but the penalty endpoints, and no spelling borrows their exemption", async () => {
    await penalise(penaltyOn("192.0.2.3", 0));
    const penalties = "/obp/v7.0.0/management/ip-penalties";
    const borrowed = [
      `${penalties}/../../banks`,
      `${penalties}/..%2F..%2Fbanks`,
      `${BANKS}?${penalties}`,
      `${penalties};x`,
    ];
    for (const path of [BANKS, "/obp/v6.0.0/root", "/berlin-group/v1.3/accounts", ...borrowed]) {
      expect(await as("192.0.2.3", path), path).toMatchObject({
        status: 429,
        limit: 0,
        reset: 60,
        json: { code: 429 },
      });
    }
    expect((await as("192.0.2.3", BANKS, { method: "OPTIONS" })).status).toBe(429);
    expect((await as("192.0.2.99, 192.0.2.3")).status).toBe(429);

    await stack.configure({ user_consumer_limit_anonymous_access: 0 });
    expect((await as("192.0.2.3", penalties)).status).not.toBe(429);
    expect((await as("192.0.2.3", `${penalties}/2001%3Adb8%3A%3A1`, { method: "DELETE" })).status).not.toBe(429);
  });

  test("it holds in shadow mode and on exempt addresses, and names exactly its address", async () => {
    await stack.configure({ mode: "shadow", exempt_addresses: "2001:db8::/32" });
    await penalise(penaltyOn("2001:db8::1", 0));
    expect((await as("2001:DB8:0:0:0:0:0:1")).status).toBe(429);
    expect((await as("2001:db8::2")).status).toBe(200);
  });

  test("a range has one counter, and the longest prefix wins", async () => {
    await stack.configure({});
    await penalise(
      penaltyOn("198.51.100.0/24", 2),
      penaltyOn("198.51.100.128/25", 0),
      penaltyOn("198.51.100.200", 100),
    );
    expect(statuses(await times(3, (at) => as(`198.51.100.${at}`)))).toEqual([200, 200, 429]);
    expect((await as("198.51.100.199")).limit).toBe(0);
    expect((await as("198.51.100.200")).status).toBe(200);
  });

  test("it disappears when it expires", async () => {
    await penalise(penaltyOn("192.0.2.4", 0, 2500));
    expect((await as("192.0.2.4")).status).toBe(429);
    await expect.poll(twice("192.0.2.4")).toEqual([200, 200]);
  });

  test("the limiters run in order, each with its own code, and a refusal leaves later counters untouched", async () => {
    await stack.configure({
      "self_service.rate_limit.mode": "enforce",
      "self_service.rate_limit.per_ip.per_minute": 2,
      "auth.rate_limit.per_user.per_minute": 2,
      user_consumer_limit_anonymous_access: 1,
    });
    const codes = (answers) => answers.map(({ status, message }) => (status === 429 ? message.slice(0, 9) : "served"));
    await penalise(penaltyOn("192.0.2.5", 3), penaltyOn("192.0.2.6", 3));

    const signUps = await times(4, () => as("192.0.2.5", "/obp/v6.0.0/users", { method: "POST" }));
    expect(codes(signUps)).toEqual(["served", "OBP-10018", "OBP-10060", "OBP-10062"]);
    expect((await stack.counters("self_service:signup:address:192.0.2.5")).minute).toBe(3);

    const verify = () =>
      as("192.0.2.6", "/obp/v6.0.0/users/verify-credentials", { method: "POST", body: { username: "u" } });
    expect(codes(await times(4, verify))).toEqual(["served", "OBP-10018", "OBP-10061", "OBP-10062"]);

    const { id, headers } = stack.consumer();
    await times(5, () => as("192.0.2.7", "/obp/v6.0.0/users", { method: "POST", headers }));
    await as("192.0.2.6", BANKS, { headers });
    await times(3, () =>
      as("192.0.2.7", "/obp/v6.0.0/users/verify-credentials", { method: "POST", headers, body: { username: "u" } }),
    );
    expect((await stack.counters(`consumer:${id}`)).month).toBe(4);
  });
});
