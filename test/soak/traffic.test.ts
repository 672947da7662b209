import { Pool } from "undici";
import { expect, test } from "vitest";
import { atOnce } from "../harness/http.js";
import { BANKS } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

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
