import { Agent } from "node:http";
import { describe, expect, test } from "vitest";
import { PERIODS } from "../../src/policy/periods.js";
import { movableClock } from "../harness/clock.js";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { BANKS, newAddress, recordDocument } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

describe("a Consumer's quota", () => {
  const RECORDS = {
    overlapping: [
      { second: 10, minute: 100 },
      { second: 5, minute: 50 },
    ],
    overlappingByMinute: [{ minute: 100 }, { minute: 50 }, { minute: -1 }],
    withZero: [{ second: 10, minute: 100 }, { second: 5, minute: 50 }, { second: 0 }],
    onlyZero: [{ second: 0 }],
    zeroInLongerPeriods: [{ minute: 10, hour: 0, day: 0 }],
    allUnlimited: [{}],
    twoPerMinute: [{ minute: 2 }],
    twoPerMinuteAndHour: [{ minute: 2, hour: 2 }],
    onePerHour: [{ minute: 100, hour: 1 }],
    fivePerMinute: [{ minute: 5, hour: 100 }],
    fromMinuteUp: [{ minute: 100, hour: 1000 }],
    huge: [{ day: "9223372036854775807" }, { day: "9223372036854775807" }],
    ...Object.fromEntries(PERIODS.map(({ name }) => [name, [{ [name]: 3 }]])),
  };
  const consumers = {};
  const stack = useStack({
    async prepare(stack) {
      for (const [name, records] of Object.entries(RECORDS)) consumers[name] = await stack.consumerWith(...records);
    },
  });

  test("overlapping records are summed, and -1 adds nothing", async () => {
    expect(await consumers.overlapping.call()).toMatchObject({ status: 200, limit: 15, remaining: 14, reset: 1 });
    expect(await consumers.overlappingByMinute.call()).toMatchObject({ limit: 150, remaining: 149, reset: 60 });
  });

  test("a 0 beside other records changes nothing", async () => {
    expect(await consumers.withZero.call()).toMatchObject({ status: 200, limit: 15 });
  });

  test("a sum of 0 blocks every call, and nothing is counted", async () => {
    const { id, call } = consumers.onlyZero;
    const answer = await call();
    expect(answer).toMatchObject({ status: 429, limit: 0, remaining: 0, reset: 0 });
    expect(answer.json).toEqual({
      code: 429,
      message: `OBP-10018: Too Many Requests. This Consumer is blocked: its active rate limit per second is 0 (consumer_id: ${id}).`,
    });
    expect(answer.headers["retry-after"]).toBeUndefined();
    expect(await stack.counters(`consumer:${id}`)).toBeNull();
    expect((await consumers.zeroInLongerPeriods.call()).message).toContain("limit per hour is 0");
  });

  test.each(PERIODS)("the limit per $name is enforced", async ({ name, ms }) => {
    const { id, call } = consumers[name];
    const answers = await atOnce(5, () => call());
    expect(tally(statuses(answers))).toEqual({ 200: 3, 429: 2 });
    expect(answers.find(({ remaining }) => remaining === 2)).toMatchObject({ limit: 3, reset: ms / 1000 });
    expect(answers.find(({ status }) => status === 429)).toMatchObject({
      limit: 3,
      remaining: 0,
      message: `OBP-10018: Too Many Requests. We only allow 3 requests per ${name} for this Consumer (consumer_id: ${id}).`,
    });
  });

  test("a full window opens again by itself", async () => {
    await expect.poll(consumers.second.call).toMatchObject({ status: 200, remaining: 2 });
  });

  test("every period counts a served call, and the headers describe the shortest with a limit", async () => {
    const { id, call } = consumers.fromMinuteUp;
    expect(await times(2, () => call())).toMatchObject([
      { limit: 100, remaining: 99 },
      { limit: 100, remaining: 98 },
    ]);
    const counters = await stack.counters(`consumer:${id}`);
    expect(counters).toMatchObject({ minute: 2, hour: 2, day: 2, week: 2, month: 2 });
    expect(counters.second).toBeGreaterThan(0);
  });

  test("with no limit the headers read -1, and calls are still counted", async () => {
    for (const { id, call } of [stack.consumer(), consumers.allUnlimited]) {
      expect(await call()).toMatchObject({ status: 200, limit: -1, remaining: -1, reset: -1 });
      expect(await stack.counters(`consumer:${id}`)).toEqual({
        second: 1,
        minute: 1,
        hour: 1,
        day: 1,
        week: 1,
        month: 1,
      });
    }
  });

  test("a refused call costs nothing", async () => {
    const { id, call } = consumers.fivePerMinute;
    expect(tally(statuses(await atOnce(200, () => call())))).toEqual({ 200: 5, 429: 195 });
    expect(await stack.counters(`consumer:${id}`)).toMatchObject({ minute: 5, hour: 5, day: 5, week: 5, month: 5 });
  });

  test("a refusal names the shortest full window, and Retry-After waits for the longest", async () => {
    const [, , both] = await times(3, () => consumers.twoPerMinuteAndHour.call());
    expect(both.message).toContain("2 requests per minute");
    expect(both.reset).toBeLessThanOrEqual(60);
    expect(Number(both.headers["retry-after"])).toBeGreaterThan(3500);

    const [, byHour] = await times(2, () => consumers.onePerHour.call());
    expect(byHour).toMatchObject({ status: 429, limit: 1 });
    expect(await stack.counters(`consumer:${consumers.onePerHour.id}`)).toMatchObject({ minute: 1 });
  });

  test("a refusal can be read by a browser, and never reaches OBP", async () => {
    const { headers } = consumers.twoPerMinute;
    const path = `${BANKS}?from=browser`;
    const [, , refusal] = await times(3, () =>
      stack.call(path, { headers: { ...headers, Origin: "https://app.example" } }),
    );
    expect(refusal.headers).toMatchObject({
      "content-type": "application/json",
      "access-control-allow-origin": "*",
      "access-control-expose-headers":
        "Correlation-Id, Retry-After, X-Rate-Limit-Limit, X-Rate-Limit-Remaining, X-Rate-Limit-Reset",
      "retry-after": `${refusal.reset}`,
    });
    expect(stack.seen.filter(({ url }) => url === path)).toHaveLength(2);
  });

  test("OBP's largest limit is a limit like any other", async () => {
    expect(await consumers.huge.call()).toMatchObject({ status: 200, remaining: Number.MAX_SAFE_INTEGER - 1 });
  });

  test("the client sees each header once, also when OBP sends its own", async () => {
    stack.intercept = (_, response) => {
      for (const name of ["Limit", "Remaining", "Reset"]) response.setHeader(`X-Rate-Limit-${name}`, "-1");
    };
    const { rawHeaders, limit } = await consumers.overlappingByMinute.call();
    const names = rawHeaders.filter((name) => /^x-rate-limit/i.test(name)).sort();
    expect(names).toEqual(["X-Rate-Limit-Limit", "X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"]);
    expect(limit).toBe(150);
  });

  test("the defaults apply only to a Consumer with no records", async () => {
    await stack.configure({ rate_limiting_per_minute: 1 });
    const { call } = stack.consumer();
    expect(statuses(await times(2, () => call()))).toEqual([200, 429]);
    expect(await consumers.allUnlimited.call()).toMatchObject({ status: 200, limit: -1 });

    await stack.configure({ rate_limiting_per_week: 0 });
    expect((await stack.consumer().call()).message).toContain("limit per week is 0");
    expect((await consumers.allUnlimited.call()).status).toBe(200);
  });

  test("an address gets 1000 anonymous calls an hour", async () => {
    await stack.configure({});
    const from = newAddress();
    const agent = new Agent({ keepAlive: true, maxSockets: 20 });
    const answers = await atOnce(1001, () => stack.call(BANKS, { from, agent }));
    agent.destroy();
    expect(tally(statuses(answers))).toEqual({ 200: 1000, 429: 1 });
    expect(answers.find(({ status }) => status === 429).message).toBe(
      "OBP-10018: Too Many Requests. We only allow 1000 requests per hour for anonymous access.",
    );
    expect(await stack.call(BANKS, { from: newAddress() })).toMatchObject({ limit: 1000, remaining: 999, reset: 3600 });
    expect((await stack.consumer().call({ from })).status).toBe(200);
    expect(await stack.redis.ttl(`${stack.name}:count:anonymous:${from}`)).toBeLessThanOrEqual(3600);
  });

  test("an anonymous limit of 0 blocks, and -1 lifts it", async () => {
    await stack.configure({ user_consumer_limit_anonymous_access: 0 });
    expect(await stack.call()).toMatchObject({
      status: 429,
      limit: 0,
      message: "OBP-10018: Too Many Requests. Anonymous access is blocked: the anonymous rate limit per hour is 0.",
    });
    await stack.configure({ user_consumer_limit_anonymous_access: -1 });
    expect(await stack.call()).toMatchObject({ status: 200, limit: -1, remaining: -1, reset: -1 });
  });

  test("use_consumer_limits: false switches off both quotas, and their look-ups", async () => {
    await stack.configure({ use_consumer_limits: false, user_consumer_limit_anonymous_access: 0 });
    const stranger = stack.consumer();
    for (const answer of [await stack.call(), await consumers.onlyZero.call(), await stranger.call()]) {
      expect(answer).toMatchObject({ status: 200, limit: undefined });
    }
    expect(stack.lookUps(stranger.token)).toEqual([]);
  });

  test("headers.ietf adds the IETF's fields", async () => {
    await stack.configure({ "headers.ietf": true, rate_limiting_per_minute: 1, rate_limiting_per_day: 50 });
    const { call } = stack.consumer();
    const [served, refusal] = await times(2, () => call());
    expect(served.headers).toMatchObject({
      "ratelimit-policy": '"per-minute";q=1;w=60, "per-day";q=50;w=86400',
      ratelimit: '"per-minute";r=0;t=60, "per-day";r=49;t=86400',
    });
    expect(refusal.headers.ratelimit).toMatch(/^"per-minute";r=0;t=\d+, "per-day";r=49/);
    expect(refusal.headers["access-control-expose-headers"]).toContain("RateLimit, RateLimit-Policy");
    expect((await consumers.allUnlimited.call()).headers.ratelimit).toBeUndefined();
  });
});

describe("a record's hours, on a machine that is 5:45 ahead of UTC", () => {
  const clock = movableClock();
  let consumer = {};
  const stack = useStack({
    env: { TZ: "Asia/Kathmandu" },
    nodeOptions: clock.nodeOptions,
    async prepare(stack) {
      consumer = stack.consumer();
      // With no zone, which must read as UTC.
      const dates = { from_date: "2040-12-31T13:59:59", to_date: "2040-12-31T15:00:00" };
      await stack.records.insertOne(recordDocument(consumer.id, { month: 700 }, dates));
    },
  });
  const limitAt = async (time) => {
    await clock.set(stack, `2040-12-31T${time}Z`);
    return (await consumer.call()).limit;
  };

  test("it is active in every UTC hour that it touches, and starts and ends with no write", async () => {
    expect(await limitAt("12:59:50")).toBe(-1);
    expect(await limitAt("13:00:00")).toBe(700);
    expect(await limitAt("15:59:50")).toBe(700);
    expect(await limitAt("16:00:00")).toBe(-1);
  });

  test("records.granularity: exact follows its dates", async () => {
    await stack.configure({ "records.granularity": "exact" });
    expect(await limitAt("13:59:00")).toBe(-1);
    expect(await limitAt("13:59:59")).toBe(700);
    expect(await limitAt("15:00:02")).toBe(-1);
  });
});
