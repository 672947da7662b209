import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { COUNT_ONLY } from "../../src/policy/consumer-quota.js";
import { quotaOf } from "../../src/policy/counting.js";
import { CachedCounters } from "../../src/stores/counters/cached-counters.js";
import { EmbeddedCounters } from "../../src/stores/counters/embedded-counters.js";
import { times } from "../harness/http.js";

function start() {
  vi.useFakeTimers({ toFake: ["Date", "performance", "setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const store = new EmbeddedCounters(() => Date.now());
  const monthOf = async (subject) => (await store.peek(subject, COUNT_ONLY)).usages.at(-1).count;
  return { store, monthOf, take: vi.spyOn(store, "take"), counters: new CachedCounters(store) };
}

test("a subject with no limit is answered at once, and counted in one batch within 100 ms", async () => {
  const { counters, take, monthOf } = start();
  await times(50, () => counters.take("s", COUNT_ONLY, 2));
  expect(take).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(99);
  expect([take.mock.calls.length, await monthOf("s")]).toEqual([1, 100]);
});

test("a stop waits for the counts that are already on their way to the store", async () => {
  const { counters, store, take, monthOf } = start();
  take.mockImplementation(async (...call) => {
    await new Promise((resolve) => setTimeout(resolve, 100));
    return EmbeddedCounters.prototype.take.apply(store, call);
  });
  await counters.take("s", COUNT_ONLY);
  await vi.advanceTimersByTimeAsync(60);
  const atStop = counters.flush().then(() => monthOf("s"));
  await vi.advanceTimersByTimeAsync(100);
  expect(await atStop).toBe(1);
});

test("attempts that are refused from memory are counted in the windows of the limits that refused them", async () => {
  const { counters, store } = start();
  for (const quota of [quotaOf("attempts", { minute: 1 }), quotaOf("attempts", { hour: 1 })])
    await times(5, () => counters.take("s", quota));
  await counters.flush();
  expect((await store.peek("s", COUNT_ONLY)).usages.map(({ count }) => count)).toEqual([0, 5, 5, 0, 0, 0]);
});

test("a new limit meets the calls that were still to be counted", async () => {
  const { counters } = start();
  await times(3, () => counters.take("s", COUNT_ONLY));
  expect((await counters.take("s", quotaOf("served", { hour: 3 }))).admitted).toBe(false);
});

test("a full window refuses from memory, until a raise, or a reset on this replica or another", async () => {
  const { counters, store, take } = start();
  const quota = quotaOf("served", { hour: 1 });
  const admits = async (given = quota) => (await counters.take("s", given)).admitted;
  await times(100, () => admits());
  expect(take).toHaveBeenCalledTimes(2);
  expect([await admits(quotaOf("served", { hour: 2 })), await admits()]).toEqual([true, false]);
  await counters.reset("s");
  expect([await admits(), await admits()]).toEqual([true, false]);
  await store.reset("s");
  await vi.advanceTimersByTimeAsync(400);
  expect(await admits()).toBe(true);
});

test("every answer is the one that the store alone would give", async () => {
  const { store, counters } = start();
  const alone = new EmbeddedCounters(() => Date.now());
  const limit = fc.integer({ min: 1, max: 6 });
  const quota = fc.tuple(
    fc.constantFrom("served", "attempts"),
    fc.record({ second: limit, minute: limit.map((n) => 4 * n) }),
  );
  const step = fc.record({
    wait: fc.constantFrom(0, 0, 1, 49, 149, 299, 850, 999, 59_000),
    cost: fc.constantFrom(1, 1, 2),
  });
  let run = 0;
  const agrees = fc.asyncProperty(quota, fc.array(step, { size: "medium" }), async (terms, steps) => {
    const [subject, quota] = [`${run++}`, quotaOf(...terms)];
    for (const { wait, cost } of steps) {
      await vi.advanceTimersByTimeAsync(wait);
      expect(await counters.take(subject, quota, cost)).toEqual(await alone.take(subject, quota, cost));
    }
    await counters.flush();
    expect(await store.peek(subject, quota)).toEqual(await alone.peek(subject, quota));
  });
  await fc.assert(agrees, { seed: 1, numRuns: 30 });
});
