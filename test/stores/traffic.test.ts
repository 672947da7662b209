import { expect, test } from "vitest";
import { movableClock } from "../harness/clock.js";
import { times } from "../harness/http.js";
import { BANKS } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

const brief = (callers) => callers.map((caller) => [caller.address ?? caller.consumer_id, caller.estimated_calls]);

test.each([
  ["Redis", { replicas: 2 }],
  ["the embedded store", { settings: { "redis.url": undefined }, args: ["--embedded"] }],
])("top adds up the last 1, 5 and 15 minutes on %s", async (_, { settings, ...options }) => {
  const clock = movableClock();
  const stack = await startStack({
    ...clock,
    ...options,
    settings: { rate_limiting_per_day: 3, "trust.proxy.enabled": true, ...settings },
  });
  const top = (...args) => stack.limiter.json("top", ...args);
  const from = (address) => ({ "X-Forwarded-For": address });
  const { id, headers } = stack.consumer();
  await times(7, (at) => stack.call(BANKS, { headers: { ...headers, ...from(`2001:db8::${at}`) } }));
  await times(5, () => stack.call("/obp/v6.0.0/users", { method: "POST", headers: from("192.0.2.1") }));
  await expect.poll(async () => (await top()).totals).toMatchObject({ allowed: 6, warned: 2, refused: 4 });
  const traffic = await top();
  expect(brief(traffic.busiest_addresses)).toEqual([
    ["2001:db8::/64", 7],
    ["192.0.2.1", 5],
  ]);
  expect(brief(traffic.refused_addresses)).toEqual([["2001:db8::/64", 4]]);
  expect([brief(traffic.busiest_consumers), brief(traffic.refused_consumers)]).toEqual([[[id, 7]], [[id, 4]]]);
  expect(traffic.shadow_trips).toMatchObject([
    { address: "192.0.2.1", estimated_calls: 2, limiter: "self_service", scope: "signup" },
  ]);
  expect((await stack.limiter.cli("top")).stdout).toMatch(
    /6 allowed, 2 warned, 4 refused\n.*estimates.*192.0.2.1 +2 +self_service +signup/s,
  );

  const refusedIn = (...spans) =>
    Promise.all(spans.map(async (minutes) => (await top("--minutes", minutes)).totals.refused));
  await clock.set(stack, Date.now() + 6 * 60_000);
  expect(await refusedIn("1", "5", "15")).toEqual([0, 0, 4]);
  await clock.set(stack, Date.now() + 16 * 60_000);
  expect(await refusedIn("15")).toEqual([0]);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test("in shadow mode it names the Consumer that would be refused", async () => {
  const stack = await startStack({ settings: { mode: "shadow", rate_limiting_per_day: 1 } });
  const { id, call } = stack.consumer();
  await times(3, () => call());
  await expect
    .poll(async () => (await stack.limiter.json("top")).shadow_trips)
    .toMatchObject([{ consumer_id: id, limiter: "consumer", estimated_calls: 2 }]);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});
