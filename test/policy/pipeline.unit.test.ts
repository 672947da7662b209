import { describe, expect, test, vi } from "vitest";
import { DAY, HOUR, MINUTE } from "../../src/policy/periods.js";
import { Certificates } from "../../src/request/certificates.js";
import { statuses, tally, times } from "../harness/http.js";
import { BANKS, InMemoryReplica, tokenOf } from "../harness/in-memory.js";

const SIGN_UP = "/obp/v6.0.0/users";
const VERIFY = "/obp/v6.0.0/users/verify-credentials";
const PAY = "/obp/v6.0.0/banks/b/pay";
const HISTORY = "/obp/v6.0.0/banks/b/transactions";
const acme = { headers: tokenOf("acme") };

describe("the four limiters", () => {
  test("refuse in the spec's order, and a refusal leaves the later counters untouched", async () => {
    const replica = new InMemoryReplica({ settings: { "self_service.rate_limit.mode": "enforce" } });
    replica.grant("acme", { minute: 2 });
    replica.penalise("192.0.2.1", 4);
    const answers = await times(5, () => replica.call(SIGN_UP, { method: "POST", ...acme }));
    expect(answers.map(({ message }) => message?.slice(0, 9))).toEqual([
      undefined,
      undefined,
      "OBP-10018",
      "OBP-10060",
      "OBP-10062",
    ]);
    expect(await replica.count("consumer:acme")).toBe(2);
    expect(await replica.count("self_service:signup:address:192.0.2.1", "hour")).toBe(4);
    expect(replica.failOpens).toEqual([]);
  });

  test("in shadow mode only a penalty refuses, even a request that is too long to read", async () => {
    const replica = new InMemoryReplica({ settings: { mode: "shadow" } });
    replica.grant("acme", { second: 0 });
    expect(await replica.call(BANKS, acme)).toMatchObject({ status: 200, header: {}, log: { verdict: "warned" } });
    expect((await replica.call(`/${"x".repeat(5000)}`)).status).toBe(200);
    replica.penalise("192.0.2.1", 0);
    expect((await replica.call(`/${"x".repeat(5000)}`)).status).toBe(429);
    expect((await replica.call(BANKS, { headers: tokenOf("x".repeat(40_000)) })).status).toBe(429);
  });

  test("a refusal has a Correlation-Id of its own, and the log has its period and limit", async () => {
    const replica = new InMemoryReplica();
    replica.grant("acme", { hour: 0 });
    const [first, second] = await times(2, () => replica.call(BANKS, acme));
    expect(first.header["correlation-id"]).toMatch(/^[\da-f-]{36}$/);
    expect(first.header["correlation-id"]).not.toBe(second.header["correlation-id"]);
    expect(first.log).toMatchObject({ limiter: "consumer", period: "hour", limit: "0" });
  });

  test("requests that are too long are refused, and reported", async () => {
    const replica = new InMemoryReplica();
    expect(await replica.call("/a".repeat(65))).toMatchObject({ status: 414, log: { oversized: "path" } });
    expect((await replica.call("/a".repeat(64))).status).toBe(200);
    expect((await replica.call(BANKS, { headers: tokenOf("x".repeat(40_000)) })).status).toBe(431);
    expect(replica.metrics.oversized).toEqual({ path: 1, credential: 1 });
  });

  test.each(["/", "/apps", "/alive"])("GET %s is outside the quota", async (path) => {
    const replica = new InMemoryReplica({ settings: { user_consumer_limit_anonymous_access: 0 } });
    expect(statuses([await replica.call(path), await replica.call(BANKS)])).toEqual([200, 429]);
  });

  test("the built-in routes follow apiPathZero", async () => {
    const replica = new InMemoryReplica({ settings: { APIPATHZERO: "api" } });
    expect((await replica.call("/api/v6.0.0/users", { method: "POST" })).limit).toBe(3);
    replica.penalise("192.0.2.1", 0);
    expect((await replica.call("/api/v7.0.0/management/ip-penalties")).status).toBe(200);
  });

  test.each([
    ["POST", "/my/logins/direct.json"],
    ["POST", "/obp/v6.0.0/my/logins/%64irect.XML;jsessionid=1"],
    ["post", "/my/logins/direct"],
    ["POST", "/my/logins/direct.c++"],
    ["POST", "/my/logins/direct.x-png"],
    ["POST", "/my/logins/direct;jsessionid=1/x"],
    ["POST", "/my/logins/direct.json;jsessionid/x/y"],
  ])("%s %s, which v6 serves as a login, counts as one", async (method, path) => {
    const replica = new InMemoryReplica();
    const headers = { directlogin: "username=u,password=p" };
    const answers = await times(7, () => replica.call(path, { method, headers }));
    expect(answers.at(-1).message).toMatch(/^OBP-10061/);
  });

  test.each([[[]], [[{ path: "/**", group: "all" }]]])(
    "a suffix escapes no scope, and neither earns nor costs an exemption, with the routes %j",
    async (routes) => {
      const replica = new InMemoryReplica({ routes, settings: { user_consumer_limit_anonymous_access: 0 } });
      await replica.call(`${SIGN_UP}.json`, { method: "POST" });
      expect(await replica.count("self_service:signup:address:192.0.2.1", "hour")).toBe(1);
      const paths = ["root.json", "resource-docs/v6.0.0/openapi.yaml", "api/glossary/a.b"];
      expect(statuses(await times(3, (at) => replica.call(`/obp/v6.0.0/${paths[at]}`)))).toEqual([429, 200, 200]);
    },
  );

  test("what follows a session id, which v6 ignores, earns no exemption", async () => {
    const replica = new InMemoryReplica({ settings: { user_consumer_limit_anonymous_access: 0 } });
    const paths = ["b", "b;jsessionid"].map((bank) => `/obp/v6.0.0/banks/${bank}/resource-docs/v6.0.0/obp`);
    expect(statuses(await times(2, (at) => replica.call(paths[at])))).toEqual([200, 429]);
  });

  test("refused verify-credentials calls make no counter for their accounts", async () => {
    const replica = new InMemoryReplica({ settings: { user_consumer_limit_anonymous_access: 10 } });
    const take = vi.spyOn(replica.counters, "take");
    const answers = await times(100, (at) =>
      replica.call(VERIFY, { method: "POST", body: JSON.stringify({ username: `user${at}` }) }),
    );
    expect(tally(statuses(answers))).toEqual({ 200: 10, 429: 90 });
    expect(new Set(take.mock.calls.map(([subject]) => subject)).size).toBe(11);
  });

  test("a call that is not decided in time still loses what it has not proven", async () => {
    const replica = new InMemoryReplica();
    replica.counters.take = () => new Promise(() => {});
    const { status, edits } = await replica.during(replica.call(BANKS, { headers: { "psd2-cert": "anyone's" } }));
    expect([status, edits.remove]).toEqual([200, ["psd2-cert"]]);
  });
});

describe("a penalty", () => {
  test("is decided before any credential or certificate is read", async () => {
    const replica = new InMemoryReplica();
    const examine = vi.spyOn(Certificates.prototype, "examine");
    replica.penalise("192.0.2.1", 0);
    const headers = { "tpp-signature-certificate": "x", ...acme.headers };
    expect((await replica.call(BANKS, { headers })).status).toBe(429);
    expect(examine).not.toHaveBeenCalled();
    await replica.call(BANKS, { headers, from: "192.0.2.2" });
    expect(examine).toHaveBeenCalledOnce();
    examine.mockRestore();
  });

  test("does not count or refuse preflights at their ordinary rate, and does refuse a flood of them", async () => {
    const replica = new InMemoryReplica();
    replica.penalise("192.0.2.1", 2);
    const preflight = () =>
      replica.call(BANKS, { method: "OPTIONS", headers: { "access-control-request-method": "GET" } });
    const pairs = await times(3, async () => statuses([await preflight(), await replica.call()]));
    expect(pairs.flat()).toEqual([200, 200, 200, 200, 200, 429]);
    expect(tally(statuses(await times(200, preflight)))).toEqual({ 200: 119, 429: 81 });
  });

  test.each([
    ["GET", "ip-penalties", 200],
    ["POST", "ip-penalties", 200],
    ["DELETE", "ip-penalties/192.0.2.1", 200],
    ["DELETE", "ip-penalties/192.0.2.0%2F24", 200],
    ["DELETE", "ip-penalties/2001%3Adb8%3A%3A1", 200],
    ["PUT", "ip-penalties", 429],
    ["GET", "ip-penalties/anything", 429],
    ["DELETE", "ip-penalties/a/b", 429],
    ["DELETE", "ip-penalties/..%2F..%2Fbanks", 429],
  ])("on %s management/%s gives %i", async (method, path, status) => {
    const replica = new InMemoryReplica();
    replica.penalise("192.0.2.1", 0);
    expect((await replica.call(`/obp/v7.0.0/management/${path}`, { method })).status).toBe(status);
  });
});

describe("groups and costs", () => {
  const routes = [
    { method: "POST", path: "/obp/{version}/banks/{bank}/pay", group: "payments" },
    { method: "GET", path: "/obp/{version}/banks/{bank}/transactions", cost: 5 },
  ];
  const start = (group, settings) =>
    new InMemoryReplica({ routes, settings: { "groups.payments": group, ...settings } });
  const pay = (replica, options = acme) => replica.call(PAY, { method: "POST", ...options });

  test("a call is counted in its group and in the quota, or in neither", async () => {
    const replica = start({ per_minute: 2 });
    replica.grant("acme", { hour: 4 });
    const answers = await times(3, () => pay(replica));
    expect(answers.map(({ status, limit, remaining }) => [status, limit, remaining])).toEqual([
      [200, 2, 1],
      [200, 2, 0],
      [429, 2, 0],
    ]);
    expect(answers[2].message).toBe(
      "OBP-10018: Too Many Requests. We only allow 2 requests per minute in the group payments for this Consumer (consumer_id: acme).",
    );
    expect(await replica.count("consumer:acme")).toBe(2);

    await replica.call(BANKS, acme);
    await replica.pass(MINUTE.ms);
    // Now the quota has less left than the group.
    expect(await pay(replica)).toMatchObject({ status: 200, limit: 4, remaining: 0 });
    expect(await pay(replica)).toMatchObject({
      status: 429,
      message: expect.stringContaining("4 requests per hour for this"),
    });
    expect(await replica.count("group:payments:consumer:acme")).toBe(3);
  });

  test("Retry-After waits for the group and the quota both", async () => {
    const replica = start({ per_day: 1 });
    replica.grant("acme", { minute: 1 });
    const [, refused] = await times(2, () => pay(replica));
    expect(refused).toMatchObject({ status: 429, reset: 60, header: { "retry-after": "86400" } });
  });

  test("each address has its own group counters when the caller is not a Consumer", async () => {
    const replica = start({ per_minute: 1 }, { exempt_addresses: ["192.0.2.9"] });
    const from = ["192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.9", "192.0.2.9"];
    expect(statuses(await times(5, (at) => pay(replica, { from: from[at] })))).toEqual([200, 429, 200, 200, 200]);
  });

  test("a group in shadow mode counts as it would in enforce mode, and changes no answer", async () => {
    const replica = start({ per_minute: 1, mode: "shadow" });
    replica.grant("acme", { minute: 3 });
    const answers = await times(4, () => pay(replica));
    expect(answers.map(({ log, limit }) => [log.verdict, log.limiter, limit])).toEqual([
      ["allowed", undefined, 3],
      ["warned", "group", 3],
      ["warned", "group", 3],
      ["refused", "consumer", 3],
    ]);
    expect(await replica.count("group:payments:consumer:acme")).toBe(1);
  });

  test("a group's limit of 0 spends no quota, and a suspended Consumer spends no group", async () => {
    const replica = start({ per_minute: 5 });
    replica.override("acme", { second: 0 }, { group: "payments" });
    replica.grant("suspended", { second: 0 });
    expect(statuses([await pay(replica), await pay(replica, { headers: tokenOf("suspended") })])).toEqual([429, 429]);
    expect([await replica.count("consumer:acme"), await replica.count("group:payments:consumer:suspended")]).toEqual([
      0, 0,
    ]);
  });

  test("a Consumer that is blocked in the quota and in the group, as by a suspension, is told that it is blocked", async () => {
    const replica = start({ per_minute: 5 });
    for (const group of [undefined, "payments"]) replica.override("acme", { second: 0 }, { group });
    expect(await pay(replica)).toMatchObject({
      message: expect.stringContaining("This Consumer is blocked"),
      log: { limiter: "consumer" },
    });
  });

  test("a call that does not fit spends nothing, and a cheaper one after it is served", async () => {
    const replica = start({});
    replica.grant("acme", { minute: 7 });
    expect(await replica.call(HISTORY, acme)).toMatchObject({ status: 200, remaining: 2 });
    expect(await replica.call(HISTORY, acme)).toMatchObject({
      status: 429,
      remaining: 2,
      header: { "retry-after": "60" },
      message: expect.stringContaining("This request counts as 5."),
    });
    expect(await replica.call(BANKS, acme)).toMatchObject({ status: 200, remaining: 1 });
  });

  test("a cost that can never fit gets no Retry-After", async () => {
    const replica = start({});
    replica.grant("acme", { second: 4 });
    const { status, header } = await replica.call(HISTORY, acme);
    expect([status, header["retry-after"]]).toEqual([429, undefined]);
  });

  test("the IETF headers list the quota and the group", async () => {
    const replica = start({ per_minute: 5 }, { "headers.ietf": true });
    replica.grant("acme", { minute: 100 });
    expect((await pay(replica)).header.ratelimit).toBe('"per-minute";r=99;t=60, "payments-per-minute";r=4;t=60');
  });

  test("a group takes away no built-in scope, login or exemption", async () => {
    const replica = new InMemoryReplica({
      routes: [{ path: "/**", group: "all" }],
      settings: { "groups.all.per_minute": 50 },
    });
    replica.grant("acme", { second: 0 });
    expect((await replica.call(SIGN_UP, { method: "POST" })).limit).toBe(3);
    const login = { method: "POST", headers: { directlogin: "username=u,password=p" } };
    expect(statuses(await times(7, () => replica.call("/my/logins/direct", login))).at(-1)).toBe(429);
    expect(replica.lookUps).toEqual([]);
    expect(await replica.call("/obp/v6.0.0/root", acme)).toMatchObject({ status: 200, limit: 50, remaining: 49 });
    expect((await replica.call(BANKS, { method: "OPTIONS" })).header).toEqual({});
  });

  test.each([
    `${PAY}/`,
    `${PAY};x`,
    `${PAY}.json`,
    `${PAY};jsessionid/x`,
    PAY.replace("pay", "%70ay"),
    PAY.replace("/b/", "//b/"),
  ])("%s does not escape its group", async (path) => {
    expect((await start({ per_minute: 0 }).call(path, { method: "POST", ...acme })).status).toBe(429);
    const withCatchAll = new InMemoryReplica({
      routes: [...routes, { path: "/**", group: "all" }],
      settings: { "groups.payments.per_minute": 0 },
    });
    expect((await withCatchAll.call(path, { method: "POST", ...acme })).status).toBe(429);
  });

  test("settings for a group that no route uses are an error", () => {
    expect(() => start({}, { "groups.payment.per_day": 1 })).toThrow(
      "no route uses the group payment; did you mean payments?",
    );
  });
});

describe("overrides", () => {
  test("replace the periods that they name, between their exact times, the newest first", async () => {
    const replica = new InMemoryReplica();
    replica.grant("acme", { minute: 100, hour: 1000 });
    const limit = async () => (await replica.call(BANKS, acme)).limit;
    replica.override("acme", { minute: -1 }, { forMs: 10_000 });
    expect(await limit()).toBe(1000);
    await replica.pass(1000);
    replica.override("acme", { minute: 7 }, { forMs: 2000 });
    expect(await limit()).toBe(7);
    await replica.pass(2000);
    expect(await limit()).toBe(1000);
    await replica.pass(7000);
    expect(await limit()).toBe(100);
  });
});

describe("calendar windows", () => {
  const settings = { "quota.windows": "calendar", "quota.time_zone": "europe/berlin" };

  test.each([
    ["hour", "2027-03-10T10:20:00Z", "2027-03-10T11:00:00Z"],
    ["day", "2027-03-28T00:30:00Z", "2027-03-28T22:00:00Z"],
    ["day", "2027-10-30T22:00:00Z", "2027-10-31T23:00:00Z"],
    ["week", "2027-03-14T22:59:59Z", "2027-03-14T23:00:00Z"],
    ["month", "2027-02-28T23:00:00Z", "2027-03-31T22:00:00Z"],
  ])("a %s that is open at %s ends at %s", async (period, at, end) => {
    const replica = new InMemoryReplica({ settings, at });
    replica.grant("acme", { [period]: 1 });
    const left = Date.parse(end) - Date.parse(at);
    expect((await replica.call(BANKS, acme)).reset).toBe(left / 1000);
    vi.advanceTimersByTime(left - 1);
    expect((await replica.call(BANKS, acme)).status).toBe(429);
    vi.advanceTimersByTime(1);
    expect((await replica.call(BANKS, acme)).status).toBe(200);
  });

  test("switching either way loses no count", async () => {
    const replica = new InMemoryReplica();
    replica.grant("acme", { day: 10 });
    const switchTo = (windows) =>
      replica.config.replace({
        ...replica.config.current,
        settings: { ...replica.config.settings, "quota.windows": windows },
      });
    expect(await replica.call(BANKS, acme)).toMatchObject({ remaining: 9, reset: DAY.ms / 1000 });
    switchTo("calendar");
    const untilMidnight = (13 * HOUR.ms + 40 * MINUTE.ms) / 1000;
    expect(await replica.call(BANKS, acme)).toMatchObject({ remaining: 8, reset: untilMidnight });
    switchTo("rolling");
    expect(await replica.call(BANKS, acme)).toMatchObject({ remaining: 7, reset: untilMidnight });
  });
});
