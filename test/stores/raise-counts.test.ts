import { describe, expect, test } from "vitest";
import { quotaOf } from "../../src/policy/counting.js";
import { DAY, HOUR, MONTH } from "../../src/policy/periods.js";
import { EmbeddedCounters } from "../../src/stores/counters/embedded-counters.js";
import { RedisCounters } from "../../src/stores/counters/redis-counters.js";
import { redisConnection } from "../harness/stores.js";

const SUBJECT = "consumer:one";
const QUOTA = quotaOf("served", { hour: -1, month: 1000 });
const about = (ms) => expect.closeTo(ms, -4);

describe.each([
  ["Redis", async () => new RedisCounters(await redisConnection())],
  ["the embedded store", async () => new EmbeddedCounters(Date.now)],
])("carrying counts into %s", (_, open) => {
  const usages = async (counters) => (await counters.peek(SUBJECT, QUOTA)).usages;

  test("a higher count brings its end, and the other windows stay", async () => {
    const counters = await open();
    await counters.take(SUBJECT, QUOTA);
    expect(await counters.raise(SUBJECT, [{ period: MONTH, count: 999, resetMs: DAY.ms }])).toEqual([1]);
    expect(await usages(counters)).toMatchObject([
      { count: 1, resetMs: about(HOUR.ms) },
      { count: 999, resetMs: about(DAY.ms) },
    ]);
    expect((await counters.take(SUBJECT, QUOTA)).admitted).toBe(true);
    expect((await counters.take(SUBJECT, QUOTA)).admitted).toBe(false);
  });

  test("an equal or lower count changes nothing, whatever its end", async () => {
    const counters = await open();
    expect(await counters.raise(SUBJECT, [{ period: MONTH, count: 7, resetMs: DAY.ms }])).toEqual([0]);
    for (const count of [7, 6])
      expect(await counters.raise(SUBJECT, [{ period: MONTH, count, resetMs: 2 * DAY.ms }])).toEqual([7]);
    expect(await usages(counters)).toMatchObject([{ count: 0 }, { count: 7, resetMs: about(DAY.ms) }]);
  });

  test("a window that has ended counts as empty", async () => {
    const counters = await open();
    await counters.take(SUBJECT, QUOTA);
    await counters.raise(SUBJECT, [{ period: HOUR, count: 50, resetMs: 1 }]);
    await expect.poll(async () => (await usages(counters))[0].count).toBe(0);
    expect(await counters.raise(SUBJECT, [{ period: HOUR, count: 5, resetMs: HOUR.ms }])).toEqual([0]);
  });

  test("no call is lost that is counted meanwhile", async () => {
    const counters = await open();
    const calls = async () => {
      for (let made = 0; made < 50; made++) await counters.take(SUBJECT, QUOTA);
    };
    const imports = async () => {
      for (let count = 1; count <= 100; count++)
        await counters.raise(SUBJECT, [{ period: DAY, count, resetMs: DAY.ms }]);
    };
    await Promise.all([calls(), imports(), calls()]);
    expect(await usages(counters)).toMatchObject([{ count: 100 }, { count: 100 }]);
  });
});
