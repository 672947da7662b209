import { describe, expect, test } from "vitest";
import { atOnce, statuses, tally } from "../harness/http.js";
import { useStack } from "../harness/use-stack.js";

describe("three replicas", () => {
  let consumer = {};
  const stack = useStack({
    replicas: 3,
    async prepare(stack) {
      consumer = await stack.consumerWith({ hour: 100 });
    },
  });

  test("serve exactly 100 of 1,000 concurrent calls, on one look-up", async () => {
    const answers = await atOnce(1000, () => consumer.call());
    expect(tally(statuses(answers))).toEqual({ 200: 100, 429: 900 });
    const left = answers.filter(({ status }) => status === 200).map(({ remaining }) => remaining);
    expect(left.sort((a, b) => b - a)).toEqual(Array.from({ length: 100 }, (_, index) => 99 - index));
    expect((await stack.counters(`consumer:${consumer.id}`)).month).toBe(100);
    for (const limiter of stack.limiters) expect(await limiter.metric("refused_total")).toBeGreaterThan(0);
    expect(stack.lookUps(consumer.token)).toHaveLength(1);
  });
});
