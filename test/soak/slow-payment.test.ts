import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { useStack } from "../harness/use-stack.js";

const stack = useStack();

test("the shipped Envoy config does not cut off a payment at Envoy's default of 15 s", async () => {
  stack.intercept = () => sleep(15_500, [201, { paid: true }]);
  const payment = await stack.call("/obp/v6.0.0/payments", { method: "POST", body: "x".repeat(3_000_000) });
  expect(payment).toMatchObject({ status: 201, json: { paid: true } });
  expect(stack.seen.at(-1).body).toHaveLength(3_000_000);
});
