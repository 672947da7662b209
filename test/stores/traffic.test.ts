import { Pool } from "undici";
import { expect, test } from "vitest";
import { movableClock } from "../harness/clock.js";
import { atOnce, times } from "../harness/http.js";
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

test("among 100,000 addresses on three replicas, an abusive one heads the list within 5 s", {
  timeout: 180_000,
}, async () => {
  const stack = await startStack({
    replicas: 3,
    // Refused without a counter, so that neither Redis nor the sample OBP sets the pace.
    settings: { "trust.proxy.enabled": true, user_consumer_limit_anonymous_access: 0 },
  });
  const pool = new Pool(`http://127.0.0.1:${stack.envoy.port}`, { connections: 64 });
  const callFrom = async (address) =>
    (await pool.request({ method: "GET", path: BANKS, headers: { "x-forwarded-for": address } })).body.dump();
  let [sent, abusive, found] = [0, 0, false];
  const load = atOnce(64, async () => {
    while (sent < 100_000 || !found) {
      const at = sent++;
      await callFrom(`10.${at >> 16}.${(at >> 8) & 255}.${at & 255}`);
      if (at >= 95_000 && at % 100 === 0) await callFrom("203.0.113.66").then(() => abusive++);
    }
  });
  const top = async () => {
    const url = `http://${stack.limiter.listening.operator}/obp.limiter.v1.OperatorService/GetTraffic`;
    return (
      await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: '{"minutes": 5}' })
    ).json();
  };
  try {
    await expect.poll(() => abusive, { timeout: 150_000 }).toBeGreaterThan(0);
    await expect
      .poll(async () => (await top()).busiest_addresses[0].address, { timeout: 5000, interval: 250 })
      .toBe("203.0.113.66");
  } finally {
    found = true;
    await load.finally(() => pool.close());
  }
  await expect.poll(async () => (await top()).totals.refused).toBe(sent + abusive);
  expect((await top()).refused_addresses[0].estimated_calls).toBeLessThanOrEqual(abusive);
  for (const key of await stack.redis.keys(`${stack.name}:traffic:*`))
    expect(await stack.redis.zcard(key)).toBeLessThanOrEqual(100);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});
