import { Agent } from "node:http";
import { expect, test } from "vitest";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { useStack } from "../harness/use-stack.js";

const stack = useStack({ replicas: 3 });

test("three replicas make one look-up for 10,000 calls with one token", async () => {
  const { id, token, call } = stack.consumer();
  const agent = new Agent({ keepAlive: true });
  const answers = await atOnce(50, () => times(200, () => call({ agent })));
  agent.destroy();
  expect(tally(statuses(answers.flat()))).toEqual({ 200: 10_000 });
  expect((await stack.counters(`consumer:${id}`)).month).toBe(10_000);
  expect(stack.lookUps(token)).toHaveLength(1);
});
