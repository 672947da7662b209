import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ADMIN_ROLES } from "../../src/demo/sample-obp/showcase.js";
import { ENDPOINTS } from "../../src/listeners/obp-endpoints/endpoints.js";
import { V7 } from "../../src/obp/generations.js";
import { FEED_PATH } from "../../src/obp/records-feed.js";
import { DAY, PERIODS } from "../../src/policy/periods.js";
import { PathTree, segmentsOf } from "../../src/request/routes/path-tree.js";
import { send, statuses, times } from "../harness/http.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS, newAddress, recordDocument } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack, useStack } from "../harness/use-stack.js";

const date = (ms) => new Date(ms).toISOString().replace(/\.\d+Z/, "Z");
const hourOf = (ms) => date(ms).slice(0, 13).replace("T", "-");
const terms = (limits, from = Date.now(), to = from + 2 * DAY.ms) => ({
  from_date: date(from),
  to_date: date(to),
  ...Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}_call_limit`, `${limits[name] ?? -1}`])),
});
const activeIn = (json) => PERIODS.map(({ name }) => json[`active_per_${name}_rate_limit`]);
const NONE = [-1, -1, -1, -1, -1, -1];

/** Two replicas, and a mirror so slow that only the endpoints themselves can explain a prompt change. */
function useManagedStack() {
  const stack = useStack({
    replicas: 2,
    prepare: (stack) => ({ ...stack.syncSettings(), "obp.sync.interval_seconds": 3600 }),
  });
  const admin = (...args) => {
    stack.admin ??= stack.userWith(ADMIN_ROLES);
    return stack.admin(...args);
  };
  const on = ({ id }) => ({
    at: (request, body) => admin(request.replace("~", `/management/consumers/${id}`), body),
    add: async (...args) =>
      (await admin(`POST v6.0.0/management/consumers/${id}/consumer/rate-limits`, terms(...args))).json
        .rate_limiting_id,
    active: async (hour = "") =>
      (await admin(`GET v6.0.0/management/consumers/${id}/active-rate-limits${hour && `/${hour}`}`)).json,
  });
  const consumer = () => {
    const made = stack.consumer();
    return { ...made, ...on(made), twice: async () => statuses(await times(2, () => made.call())) };
  };
  return { stack, admin, consumer };
}

describe("OBP's record endpoints", () => {
  const { stack, admin, consumer } = useManagedStack();

  test("active limits give the spec's examples, from the function that enforces", async () => {
    const { add, active, at, call, twice, id } = consumer();
    expect(await active()).toMatchObject({ considered_rate_limit_ids: [] });
    const ids = [await add({ second: 10, minute: 100, day: 5000 }), await add({ second: 5, minute: 50, day: 2500 })];
    const tomorrow = hourOf(Date.now() + DAY.ms);
    expect(await active(tomorrow)).toMatchObject({
      considered_rate_limit_ids: expect.toSatisfy((listed) => listed.toSorted().join() === ids.toSorted().join()),
      active_at_date: `${tomorrow.slice(0, 10)}T${tomorrow.slice(11)}:00:00Z`,
    });
    expect(activeIn(await active(tomorrow))).toEqual([15, 150, -1, 7500, -1, -1]);
    expect(activeIn(await active(hourOf(Date.now() + 3 * DAY.ms)))).toEqual(NONE);

    const zero = await add({ second: 0 });
    expect(activeIn(await active())).toEqual([15, 150, -1, 7500, -1, -1]);
    expect((await call()).limit).toBe(15);
    for (const record of ids) expect((await at(`DELETE v6.0.0~/consumer/rate-limits/${record}`)).status).toBe(204);
    expect(await active()).toMatchObject({ considered_rate_limit_ids: [zero], active_per_second_rate_limit: 0 });
    expect((await call()).message).toMatch(new RegExp(`^OBP-10018.*blocked.*${id}`));
    await at(`DELETE v7.0.0~/consumer/rate-limits/${zero}`);
    expect(await twice()).toEqual([200, 200]);
  });

  test("a write answers as OBP does, an update shows our active limits, and each is audited once", async () => {
    const { at, call, id } = consumer();
    const made = await at("POST v6.0.0~/consumer/rate-limits", terms({ minute: 100 }));
    expect(made).toMatchObject({
      status: 201,
      json: { per_minute_call_limit: "100" },
      headers: { "correlation-id": expect.any(String) },
    });
    const { rate_limiting_id } = made.json;
    const updated = await at(`PUT v6.0.0~/consumer/rate-limits/${rate_limiting_id}`, terms({ minute: 200 }));
    expect(updated.json).toMatchObject({
      considered_rate_limit_ids: [rate_limiting_id],
      active_per_minute_rate_limit: 200,
    });
    expect((await call()).limit).toBe(200);
    for (const [version, minute] of [
      ["v4.0.0", 300],
      ["v3.1.0", 400],
    ]) {
      expect((await at(`PUT ${version}~/consumer/call-limits`, terms({ minute }))).status).toBe(200);
      expect((await call()).limit).toBe(minute);
    }
    const audited = stack
      .events("audit")
      .filter(({ after }) => after?.consumer_id === id)
      .sort((a, b) => a.time.localeCompare(b.time));
    expect(
      audited.map(({ by, before, after }) => [by, before?.per_minute_call_limit, after.per_minute_call_limit]),
    ).toEqual([
      ["OBP", undefined, 100],
      ["OBP", 100, 200],
      ["OBP", 200, 300],
      ["OBP", 300, 400],
    ]);
  });

  test("OBP's refusals come back untouched", async () => {
    const { at } = consumer();
    expect((await at("GET v6.0.0~/active-rate-limits/yesterday")).message).toMatch(/^OBP-10005/);
    expect((await at("POST v6.0.0~/consumer/rate-limits", { from_date: "soon" })).message).toMatch(/^OBP-10001/);
    expect((await at("GET v5.1.0~/call-counters")).message).toMatch(/^OBP-10404/);
    expect((await admin("GET v6.0.0/management/consumers/nobody/call-counters")).message).toMatch(/^OBP-30019/);
  });

  test("lists include local records, and OBP's endpoints refuse to pretend to change one", async () => {
    const { at, add, id, call } = consumer();
    const local = (await stack.limiter.json("records", "add", id, "--per-day", "7")).records[0].rate_limiting_id;
    await expect.poll(async () => [(await call()).limit, (await call()).limit]).toEqual([7, 7]);
    const item = {
      rate_limiting_id: local,
      per_day_call_limit: "7",
      per_hour_call_limit: "-1",
      to_date: "2100-01-01T00:00:00Z",
    };
    expect((await at("GET v5.1.0~/consumer/rate-limits")).json).toMatchObject({ limits: [item] });
    const obps = await add({ day: 3 });
    expect((await at("GET v7.0.0~/consumer/rate-limits")).json).toMatchObject({
      limits: [{ rate_limiting_id: obps }, item],
    });
    const all = (await admin("GET v7.0.0/management/rate-limits")).json.rate_limits.filter(
      ({ consumer_id }) => consumer_id === id,
    );
    expect(all).toMatchObject([
      { rate_limiting_id: obps },
      { ...item, consumer_name: expect.any(String), is_active: true },
    ]);

    for (const [method, command] of [
      ["PUT", "update"],
      ["DELETE", "remove"],
    ]) {
      const { json } = await at(
        `${method} v6.0.0~/consumer/rate-limits/${local}`,
        method === "PUT" ? terms({}) : undefined,
      );
      expect(json).toEqual({ code: 409, message: expect.stringContaining(`obp-limiter records ${command} ${local}`) });
    }
    expect((await call()).limit).toBe(10);

    // Deleting OBP's record uncovers a local copy, which would keep the limit in force.
    await stack.records.insertOne(recordDocument(id, { day: 3 }, { rate_limiting_id: obps }));
    for (const limiter of stack.limiters) await expect.poll(() => limiter.events("record_duplicate")).not.toEqual([]);
    expect((await at(`DELETE v6.0.0~/consumer/rate-limits/${obps}`)).status).toBe(409);
  });

  test("every view of a Consumer has our limits and counters, and keeps OBP's other fields", async () => {
    const { at, add, call, id } = consumer();
    const idle = { calls_made: 0, reset_in_seconds: 0, status: "NO_COUNTER" };
    expect((await at("GET v6.0.0~/call-counters")).json).toEqual(
      Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}`, idle])),
    );
    await add({ hour: 100 });
    await times(2, () => call());
    const counted = (calls_made) => ({
      per_hour: { calls_made, status: "ACTIVE", reset_in_seconds: expect.closeTo(3600, -2) },
    });
    const limits = { active_per_hour_rate_limit: 100 };
    expect((await at("GET v7.0.0~/call-counters")).json).toMatchObject(counted(2));
    expect((await at("GET v6.0.0~")).json).toMatchObject({
      app_type: "Confidential",
      active_rate_limits: limits,
      call_counters: counted(2),
    });
    const legacy = (await at("GET v3.1.0~/consumer/call-limits")).json;
    expect(legacy.per_hour_call_limit).toBe("100");
    expect(legacy.current_state.per_month).toEqual({ calls_made: 2, reset_in_seconds: expect.closeTo(2_592_000, -2) });

    // These calls count too.
    const own = stack.userWith(["CanGetCurrentConsumer"], stack.directory.consumers.get(id));
    expect((await own("GET v6.0.0/consumers/current")).json).toMatchObject({
      consumer_id: id,
      active_rate_limits: limits,
      call_counters: counted(3),
    });
    expect((await own(`GET v7.0.0/my/consumers/${id}/usage`)).json).toMatchObject({ limits, usage: counted(4) });
  });

  test("suspending a subscription blocks the very next call, and reactivating serves it again", async () => {
    const { id, twice, active, at } = consumer();
    stack.directory.products.set("billed", { limits: { second: 10, minute: 100 }, billedByHand: true });
    const { json } = await admin("POST v7.0.0/banks/b/api-products/billed/subscriptions", { consumer_id: id });
    const path = `v7.0.0/management/api-product-subscriptions/${json.api_product_subscription_id}`;
    const enter = async (status) => (await admin(`PUT ${path}/status`, { status })).json;
    expect(activeIn(await active())).toEqual(NONE);

    const { rate_limiting_id } = await enter("active");
    expect(activeIn(await active())).toEqual([10, 100, -1, -1, -1, -1]);
    await enter("suspended");
    expect(await twice()).toEqual([429, 429]);
    await enter("active");
    expect(await twice()).toEqual([200, 200]);
    expect((await enter("requested")).message).toMatch(/^OBP-30563/);

    await at(`DELETE v6.0.0~/consumer/rate-limits/${rate_limiting_id}`);
    await enter("suspended");
    expect(await twice()).toEqual([429, 429]);
    expect((await admin(`DELETE ${path}`)).status).toBe(204);
    expect(await twice()).toEqual([200, 200]);
  });

  test("an owner's subscription adds to a manual record, until the owner cancels it", async () => {
    const { id, add, active } = consumer();
    stack.directory.products.set("open", { limits: { second: 10, minute: 100 } });
    await add({ second: 5 });
    const owner = stack.userWith([], stack.directory.consumers.get(id));
    const { json } = await owner("POST v7.0.0/banks/b/api-products/open/subscriptions", { consumer_id: id });
    expect(activeIn(await active())).toEqual([15, 100, -1, -1, -1, -1]);
    await owner(`PUT v7.0.0/my/api-product-subscriptions/${json.api_product_subscription_id}/status`, {
      status: "cancelled",
    });
    expect(activeIn(await active())).toEqual([5, -1, -1, -1, -1, -1]);
  });

  test("a write whose mirror fails is still answered, and takes effect when the mirror works again", async () => {
    const { add, call } = consumer();
    stack.intercept = ({ url }) => (url.includes("/v5.1.0/") || url === FEED_PATH ? [500, {}] : undefined);
    expect(await add({ day: 9 })).toEqual(expect.any(String));
    stack.intercept = undefined;
    await expect.poll(async () => (await call()).limit).toBe(9);
  });

  test("with exact granularity, only the endpoint that names an hour still goes by the hour", async () => {
    await stack.configure({ "records.granularity": "exact" });
    const { add, active, twice } = consumer();
    const ended = Date.now() - 2000;
    const id = await add({ second: 0 }, ended - DAY.ms, ended);
    await add({ second: 0 }, Date.now() + 60_000);
    expect((await active()).considered_rate_limit_ids).toEqual([]);
    expect(await twice()).toEqual([200, 200]);
    expect((await active(hourOf(ended))).considered_rate_limit_ids).toContain(id);
  });

  test("the limiters' reports show our settings", async () => {
    await stack.configure({
      rate_limiting_per_day: 5000,
      "self_service.rate_limit.signup": { mode: "enforce", "per_ip.per_day": 11 },
    });
    expect((await stack.call("/obp/v3.1.0/rate-limiting")).json).toEqual({
      enabled: true,
      technology: "REDIS",
      service_available: true,
      is_active: true,
    });
    const { rate_limiters } = (await admin("GET v7.0.0/management/rate-limiter-config")).json;
    expect(rate_limiters).toMatchObject([
      { name: "self_service", order: 1, error_code: "OBP-10060", enabled: true, mode: "shadow" },
      {
        name: "authentication",
        enabled: true,
        mode: "enforce",
        limits: [
          { scope: "ip", per_minute: 10, per_hour: 100 },
          { scope: "account", per_minute: 6 },
        ],
      },
      {
        name: "consumer",
        enabled: true,
        limits: [
          { scope: "consumer_default", per_day: 5000, per_week: -1 },
          { scope: "anonymous", per_hour: 1000 },
        ],
      },
    ]);
    expect(rate_limiters[0].limits.at(-1)).toEqual({
      scope: "signup",
      mode: "enforce",
      per_minute: 3,
      per_hour: 5,
      per_day: 11,
      global_per_hour: 500,
    });
  });

  test("with the quota off records are not consulted, and outside enforce mode OBP's reports pass unchanged", async () => {
    const { add, active } = consumer();
    await add({ day: 9 });
    await stack.configure({ use_consumer_limits: false, rate_limiting_per_day: 5 });
    expect(activeIn(await active())).toEqual(NONE);
    await stack.configure({ mode: "shadow" });
    expect(activeIn(await active())).toEqual(NONE);
    expect((await stack.call("/obp/v3.1.0/rate-limiting")).json.enabled).toBe(false);
  });
});

describe("OBP's penalty endpoints", () => {
  const { stack, admin } = useManagedStack();
  const PENALTIES = "v7.0.0/management/ip-penalties";
  const penalty = (ip_address, per_minute_limit = 0) => ({
    ip_address,
    per_minute_limit,
    duration_minutes: 60,
    reason: " scan ",
  });
  const twice = async (from) => statuses(await times(2, () => stack.call(BANKS, { from })));
  const listed = async () => (await admin(`GET ${PENALTIES}`)).json.ip_penalties.map(({ ip_address }) => ip_address);

  test("an operator who shuts out their own address can lift the penalty", async () => {
    const from = newAddress();
    const made = await admin(`POST ${PENALTIES}`, penalty(from), { from });
    expect(made).toMatchObject({ status: 201, json: { ip_address: from, per_minute_limit: 0, reason: "scan" } });
    expect(await twice(from)).toEqual([429, 429]);
    expect((await admin(`POST ${PENALTIES}`, penalty(from), { from })).message).toMatch(/^OBP-10064/);
    expect((await admin(`GET ${PENALTIES}`, undefined, { from })).json).toEqual({ ip_penalties: [made.json] });

    expect((await admin(`DELETE ${PENALTIES}/${from}`, undefined, { from })).status).toBe(204);
    expect(await twice(from)).toEqual([200, 200]);
    expect((await admin(`DELETE ${PENALTIES}/${from}`)).message).toMatch(/^OBP-10065/);
    const audited = stack.events("audit").filter(({ id }) => id === from);
    expect(audited).toHaveLength(2);
    expect(audited.find(({ before }) => before === null)).toMatchObject({
      by: expect.stringContaining(made.json.created_by_user_id),
      why: "scan",
    });
  });

  test("what OBP finds invalid is not stored", async () => {
    const faults = [
      { ip_address: "example.com" },
      { per_minute_limit: -1 },
      { duration_minutes: 0 },
      { duration_minutes: 10_081 },
      { reason: "" },
    ];
    for (const fault of faults)
      expect((await admin(`POST ${PENALTIES}`, { ...penalty("192.0.2.1"), ...fault })).status).toBe(400);
    expect(await listed()).toEqual([]);
  });

  test("they list and lift penalties that only the limiter has, and do not add a second", async () => {
    await stack.limiter.json("penalty", "add", "2001:db8::1", "198.51.100.0/24", "--per-minute", "5", "--for", "1h");
    expect((await listed()).sort()).toEqual(["198.51.100.0/24", "2001:db8::1"]);
    await listed();
    expect((await admin(`POST ${PENALTIES}`, penalty("2001:DB8:0::1"))).message).toMatch(/^OBP-10064/);
    expect((await stack.userWith([])(`POST ${PENALTIES}`, penalty("2001:db8::1"))).status).toBe(403);
    expect(stack.directory.penalties.size).toBe(0);
    for (const range of ["2001:DB8::1", "198.51.100.0/24"]) {
      expect(await admin(`DELETE ${PENALTIES}/${encodeURIComponent(range)}`)).toMatchObject({ status: 204, body: "" });
    }
    expect(await listed()).toEqual([]);
  });

  test("a deletion does not report success while a wider penalty still holds the address", async () => {
    await admin(`POST ${PENALTIES}`, penalty("203.0.113.7"));
    await stack.limiter.json("penalty", "add", "203.0.113.0/24", "--per-minute", "0", "--for", "1h");
    expect((await admin(`DELETE ${PENALTIES}/203.0.113.7`)).json).toEqual({
      code: 409,
      message: expect.stringContaining("203.0.113.0%2F24"),
    });
    expect((await admin(`DELETE ${PENALTIES}/203.0.113.0%2F24`)).status).toBe(204);
  });

  test("the CLI lifts our copy of a penalty made here, and says that OBP's is left", async () => {
    await admin(`POST ${PENALTIES}`, penalty("2001:db8::2"));
    const stillNeeded = `DELETE /obp/${PENALTIES}/2001%3Adb8%3A%3A2`;
    expect(await stack.limiter.cli("penalty", "remove", "2001:db8::2")).toMatchObject({
      code: 6,
      stderr: expect.stringContaining(stillNeeded),
    });
    expect(await listed()).toEqual(["2001:db8::2"]);
    expect((await admin(stillNeeded.replace("/obp/", ""))).status).toBe(204);
  });
});

describe("the management listener", () => {
  const { stack, consumer } = useManagedStack();
  const fill = (path, named) => path.replace(/\{(\w+)\}/g, (_, name) => named[name] ?? "x");

  test("with no credential or no Role, nothing is read or changed, on every endpoint", async () => {
    const { id, add } = consumer();
    stack.directory.products.set("p", { limits: { day: 5 } });
    const subscribed = await stack.userWith(ADMIN_ROLES)("POST v7.0.0/banks/b/api-products/p/subscriptions", {
      consumer_id: id,
    });
    await stack.limiter.json("penalty", "add", "192.0.2.9", "--per-minute", "0", "--for", "1h");
    const named = {
      apiPathZero: "obp",
      version: "v7.0.0",
      consumer: id,
      record: await add({ day: 9 }),
      hour: hourOf(Date.now()),
      product: "p",
    };
    Object.assign(named, { address: "192.0.2.9", subscription: subscribed.json.api_product_subscription_id });
    const body = {
      ...terms({ day: 1 }),
      consumer_id: id,
      status: "cancelled",
      ip_address: "192.0.2.10",
      per_minute_limit: 0,
      duration_minutes: 1,
      reason: "r",
    };
    const state = async () => [
      await stack.records.find().toArray(),
      await stack.redis.hgetall(`${stack.name}:penalties`),
      stack.seen.filter(({ url }) => url === FEED_PATH).length,
    ];
    const [records, penalties, fetches] = await state();

    const strangers = [{}, stack.consumer().headers];
    for (const {
      methods: [method],
      path,
    } of ENDPOINTS.filter(({ path }) => !path.endsWith("/rate-limiting"))) {
      for (const headers of strangers) {
        const { status, json } = await stack.call(fill(path, named), {
          method,
          headers,
          body: method === "GET" ? undefined : body,
        });
        expect(status, `${method} ${path}`).toBeOneOf(headers.DirectLogin ? [403, 404] : [401]);
        expect(Object.keys(json)).toEqual(["code", "message"]);
      }
    }
    expect(await state()).toEqual([records, penalties, fetches + strangers.length]);
  });

  test("Envoy routes exactly its table to it", async () => {
    const table = new PathTree(ENDPOINTS);
    // The limiter adds a hop.
    const isRouted = async (path, method) => {
      const from = newAddress();
      await stack.call(path, { method, from });
      return stack.seen.slice(-9).some(({ headers }) => headers.some(([, value]) => value.startsWith(`${from}, `)));
    };
    const spellings = ENDPOINTS.flatMap(({ path }) => {
      const full = fill(path, { version: "v7.0.0" });
      return [
        full,
        fill(path, { version: "v10.1" }),
        fill(path, { version: "vx" }),
        `${full}/`,
        `${full}/x`,
        full.replace(/\/[^/]*$/, ""),
      ];
    });
    for (const path of new Set([...spellings, V7.identityPath, "/readyz"])) {
      for (const method of ["GET", "POST", "PUT", "DELETE", "OPTIONS"]) {
        const isOurs = table.first(method, segmentsOf(path)) !== undefined;
        expect(await isRouted(`${path}?a=b`, method), `${method} ${path}`).toBe(isOurs);
      }
    }
    expect(await isRouted("/obp//v7.0.0/x/../rate%2dlimit%69ng", "GET")).toBe(true);
  });

  test("OBP gets the caller's own headers and address", async () => {
    const from = newAddress();
    const headers = [
      ["Consent-JWT", "caf\u00c3\u00a9"],
      ["X-Request-ID", "mine"],
      ["Accept-Encoding", "gzip"],
    ];
    await stack.call("/obp/v3.1.0/rate-limiting?a=%20", { from, headers });
    const { url, clientAddress, headers: seen } = stack.seen.at(-1);
    expect({ url, clientAddress }).toEqual({ url: "/obp/v3.1.0/rate-limiting?a=%20", clientAddress: from });
    expect(seen.filter(([name]) => headers.some(([sent]) => sent === name)).sort()).toEqual(headers.slice(0, 2));
  });

  test("it forwards nothing else, nowhere else, and no large body", async () => {
    const { port } = stack.limiter.addresses.management;
    const before = stack.seen.length;
    for (const path of [BANKS, `${stack.obp.url}/obp/v3.1.0/rate-limiting`, "//127.0.0.1/obp/v3.1.0/rate-limiting"]) {
      expect((await send(port, path)).status).toBe(404);
    }
    const huge = await stack.call("/obp/v7.0.0/management/ip-penalties", {
      method: "POST",
      body: "x".repeat(1024 * 1024 + 1),
    });
    expect(huge.json).toEqual({ code: 413, message: expect.stringContaining("longer than") });
    expect(stack.seen).toHaveLength(before);
  });

  test("the operator API is not reachable through Envoy", async () => {
    const { message } = await stack.call("/obp.limiter.v1.OperatorService/GetStatus", { method: "POST", body: {} });
    expect(message).toMatch(/^OBP-10404/);
  });
});

test("without a mirror, record writes are refused before OBP makes them", async () => {
  const stack = await startStack();
  const { json } = await stack.userWith(ADMIN_ROLES)(
    `POST v6.0.0/management/consumers/${stack.consumer().id}/consumer/rate-limits`,
    terms({}),
  );
  expect(json).toEqual({ code: 409, message: expect.stringContaining("obp-limiter records") });
  expect(stack.directory.records.size).toBe(0);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test("the endpoints tell the truth when Redis is down, and answer in OBP's shape when OBP is", async () => {
  const redis = await forThisTest(new RedisServer()).start();
  const stack = await startStack({ redisUrl: redis.url });
  const admin = stack.userWith(ADMIN_ROLES);
  const penalty = { ip_address: "192.0.2.1", per_minute_limit: 0, duration_minutes: 5, reason: randomUUID() };
  await admin("POST v7.0.0/management/ip-penalties", penalty);
  await redis.stop();
  const { json } = await admin(`GET v6.0.0/management/consumers/${stack.consumer().id}/call-counters`);
  expect(json.per_day).toEqual({ calls_made: 0, reset_in_seconds: 0, status: "REDIS_UNAVAILABLE" });
  expect((await admin("GET v3.1.0/rate-limiting")).json).toMatchObject({ service_available: false, is_active: false });
  expect((await admin("DELETE v7.0.0/management/ip-penalties/192.0.2.1")).status).toBe(503);

  await stack.obp.stop();
  expect((await admin("GET v3.1.0/rate-limiting")).json).toEqual({
    code: 502,
    message: expect.stringMatching(/^OBP-50000.*could not be reached/),
  });
});
