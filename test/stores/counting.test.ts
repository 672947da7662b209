import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Calendar } from "../../src/policy/calendar.js";
import { quotaOf } from "../../src/policy/counting.js";
import { limitsFrom, MINUTE, PERIODS } from "../../src/policy/periods.js";
import { groupSubject } from "../../src/policy/subjects.js";
import { EmbeddedCounters } from "../../src/stores/counters/embedded-counters.js";
import { EmbeddedMarks } from "../../src/stores/counters/embedded-marks.js";
import { RedisCounters } from "../../src/stores/counters/redis-counters.js";
import { RedisMarks } from "../../src/stores/counters/redis-marks.js";
import { EmbeddedPenalties } from "../../src/stores/penalties/embedded-penalties.js";
import { PenaltyView } from "../../src/stores/penalties/penalty-view.js";
import { RedisPenalties } from "../../src/stores/penalties/redis-penalties.js";
import { atOnce, times } from "../harness/http.js";
import { penaltyOn, redisConnection } from "../harness/stores.js";

const STORES = {
  embedded: async () => ({
    counters: new EmbeddedCounters(Date.now),
    marks: new EmbeddedMarks(Date.now),
    penalties: new EmbeddedPenalties(Date.now),
  }),
  Redis: async () => {
    const redis = await redisConnection();
    return { counters: new RedisCounters(redis), marks: new RedisMarks(redis), penalties: new RedisPenalties(redis) };
  },
};

const counts = ({ usages }) => usages.map(({ count }) => count);
const brief = (tally) => [tally.admitted, ...counts(tally)];

describe.each(Object.keys(STORES))("the %s store", (kind) => {
  const open = STORES[kind];

  test("opens each window at the first call, for its whole period", async () => {
    const { counters } = await open();
    const { admitted, usages } = await counters.take(
      "s",
      quotaOf(
        "served",
        limitsFrom(() => -1),
      ),
    );
    expect(admitted).toBe(true);
    expect(usages.map(({ count, resetMs }) => [count, resetMs])).toEqual(PERIODS.map(({ ms }) => [1, ms]));
  });

  test.each([
    [
      "served",
      [
        [true, 1, 1],
        [true, 2, 2],
        [false, 2, 2],
        [false, 2, 2],
      ],
    ],
    [
      "attempts",
      [
        [true, 1, 1],
        [true, 2, 2],
        [false, 3, 3],
        [false, 4, 4],
      ],
    ],
  ])("counts %s calls alike, one by one or together", async (mode, expected) => {
    const { counters } = await open();
    const quota = quotaOf(mode, { minute: 2, day: -1 });
    expect((await times(4, () => counters.take("one by one", quota))).map(brief)).toEqual(expected);
    expect((await atOnce(4, () => counters.take("together", quota))).map(brief)).toEqual(expected);
  });

  test("starts a window afresh when it ends, and leaves the longer ones running", async () => {
    const { counters } = await open();
    const quota = quotaOf("served", { second: 1, hour: -1 });
    expect((await atOnce(2, () => counters.take("s", quota))).map(brief)).toEqual([
      [true, 1, 1],
      [false, 1, 1],
    ]);
    await expect.poll(async () => brief(await counters.peek("s", quota))).toEqual([true, 0, 1]);
    const tally = await counters.take("s", quota);
    expect(brief(tally)).toEqual([true, 1, 2]);
    expect(tally.usages[1].resetMs).toBeLessThanOrEqual(3_599_000);
  });

  test("keeps thousands of subjects apart, whatever their names", async () => {
    const { counters } = await open();
    const quota = quotaOf("served", { hour: 1 });
    const tallies = await atOnce(20_000, (at) => counters.take(`{a}\r\n é${at % 10_000}`, quota));
    expect(tallies.map(({ admitted }) => admitted)).toEqual(tallies.map((_, at) => at < 10_000));
  });

  test("holds a mark until it is cleared or expires, and gives a claim to one caller", async () => {
    const { marks } = await open();
    await marks.set("m", "value", 60_000);
    expect(await marks.get("m")).toBe("value");
    await marks.clear("m");
    expect(await marks.get("m")).toBeUndefined();
    expect(await atOnce(3, () => marks.claim("c", 200))).toEqual([true, false, false]);
    await expect.poll(() => marks.claim("c", 200)).toBe(true);
  });

  test("keeps one penalty to a range, lists the soonest first, and forgets those that have expired", async () => {
    const { penalties } = await open();
    const book = new PenaltyView(penalties);
    const [long, short] = [penaltyOn("10.0.0.0/8", 5, 7_200_000), penaltyOn("10.0.0.1", 0, 1000)];
    expect(await book.add([long, short, penaltyOn("10.0.0.1", 9)])).toEqual([true, true, false]);
    expect(book.list()).toMatchObject([short, long]);
    expect(book.on("10.0.0.1")).toMatchObject(short);

    await expect.poll(() => book.on("10.0.0.1")).toMatchObject(long);
    expect(await book.remove(["10.0.0.1", "10.0.0.0/8", "10.0.0.2"])).toEqual([false, true, false]);
    expect(book.on("10.0.0.1")).toBeUndefined();
    expect((await penalties.all()).filter((entry) => "expiresAt" in entry)).toEqual([]);
  });
});

test("the script, the embedded store and a plain model agree on random histories, of costs, groups and calendars", async () => {
  // Redis's clock cannot be set, so here the script reads the time from a key. It is far ahead, so that no key expires.
  const redis = await redisConnection();
  const clock = redis.key("clock");
  const script = redis.script.bind(redis);
  redis.script = (name, lua) => script(name, lua.replace("call('TIME')", `{0, call('GET', '${clock}') * 1000}`));
  let now = Date.UTC(2100, 0);
  const stores = [new RedisCounters(redis, () => now + clockError), new EmbeddedCounters(() => now)];
  let clockError = 0;
  const calendar = new Calendar("Europe/Berlin");
  const endOf = (quota, period) => quota.calendar?.endOf(period, now);

  const limits = fc.record(
    limitsFrom(() => fc.integer({ min: -1, max: 8 })),
    { requiredKeys: ["minute"] },
  );
  const quotaThat = (counts) =>
    fc.tuple(counts, limits, fc.constantFrom(undefined, calendar)).map((args) => quotaOf(...args));
  const served = quotaThat(fc.constant("served"));
  const quotas = fc.tuple(quotaThat(fc.constantFrom("served", "attempts")), served, served);
  const call = fc.record({
    subject: fc.nat(1),
    which: fc.nat(1),
    cost: fc.constantFrom(1, 1, 2, 3),
    enforced: fc.constantFrom(undefined, undefined, true, true, false),
  });
  const wait = fc.constantFrom(0, 1, ...PERIODS.flatMap(({ ms }) => [ms - 1, ms]));
  const step = fc.record({ wait, error: fc.constantFrom(0, -20 * MINUTE.ms, 20 * MINUTE.ms), calls: fc.array(call) });
  let run = 0;
  const agrees = fc.asyncProperty(quotas, fc.array(step), async (quotas, steps) => {
    run++;
    const model = new Map();
    const windowsOf = (subject, quota) =>
      quota.windows.map((window) => {
        const key = `${subject} ${window.period.name}`;
        const state = model.get(key)?.endsAt > now ? model.get(key) : { count: 0, endsAt: 0 };
        state.endsAt = Math.min(state.endsAt, endOf(quota, window.period) ?? state.endsAt);
        model.set(key, state);
        return { window, state };
      });
    const fits = (windows, cost) =>
      windows.every(({ window, state }) => window.limit === -1 || state.count + cost <= window.limit);
    const count = (windows, quota, cost, admitted) => ({
      admitted,
      usages: windows.map(({ window, state }) => {
        if (admitted || quota.counts === "attempts") {
          state.endsAt ||= endOf(quota, window.period) ?? now + window.period.ms;
          state.count += cost;
        }
        return { window, count: state.count, resetMs: state.endsAt && state.endsAt - now };
      }),
    });
    for (const { wait, error, calls } of steps) {
      now += wait;
      clockError = error;
      await redis.run(clock, (client) => client.set(clock, now));
      const takes = calls.map(({ subject, which, cost, enforced }) => {
        const owner = `consumer:${run}-${subject}`;
        if (enforced === undefined) return [owner, quotas[which], cost];
        return [owner, quotas[1], cost, { subject: groupSubject("g", owner), quota: quotas[2], enforced }];
      });
      const expected = takes.map(([subject, quota, cost, group]) => {
        const own = windowsOf(subject, quota);
        if (group === undefined) return count(own, quota, cost, fits(own, cost));
        const inGroup = windowsOf(group.subject, group.quota);
        const admitted = fits(own, cost) && (!group.enforced || fits(inGroup, cost));
        return {
          ...count(own, quota, cost, admitted),
          group: count(inGroup, group.quota, cost, admitted && fits(inGroup, cost)),
        };
      });
      for (const store of stores) expect(await Promise.all(takes.map((take) => store.take(...take)))).toEqual(expected);
    }
  });
  await fc.assert(agrees, { seed: 1, numRuns: 300 });
});

describe("on Redis", () => {
  const quota = quotaOf("served", { minute: 10, hour: -1 });

  test("calls that arrive together share one script call, and one entry for each subject", async () => {
    const redis = await redisConnection();
    const sent = [];
    const script = redis.script.bind(redis);
    redis.script = (...definition) => {
      const run = script(...definition);
      return (keys, args) => sent.push(keys.length) && run(keys, args);
    };
    const counters = new RedisCounters(redis);
    await atOnce(100, (at) => counters.take(`s${at % 7}`, quota));
    expect(sent).toEqual([7]);
  });

  test("a key always expires with its longest window, and a damaged one is repaired", async () => {
    const redis = await redisConnection();
    const counters = new RedisCounters(redis);
    const key = redis.key("count:s");
    for (const damage of [
      (client) => client.set(key, "50"),
      (client) => client.multi().del(key).lpush(key, "x").exec(),
    ]) {
      await redis.run(key, damage);
      expect(brief(await counters.take("s", quota))).toEqual([true, 1, 1]);
    }
    await redis.run(key, (client) => client.persist(key));
    await counters.take("s", quota);
    expect(await redis.run(key, (client) => client.ttl(key))).toSatisfy((seconds) => seconds > 3500 && seconds <= 3600);
  });

  test.each(["before", "after"])(
    "an event loop that is busy just %s a command is sent causes no timeout",
    async (when) => {
      const redis = await redisConnection({ timeoutMs: 100 });
      const reply = redis.run("", (client) => client.ping());
      if (when === "after") await new Promise(setImmediate);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
      expect(await reply).toBe("PONG");
    },
  );
});
