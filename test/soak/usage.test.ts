import { expect, test } from "vitest";
import { Load } from "../harness/load.js";
import { MongoServer, RedisServer } from "../harness/servers.js";
import { listUsage } from "../harness/usage.js";
import { forThisTest, startStack } from "../harness/use-stack.js";

const from = new Date().toISOString();

async function startFleet() {
  const [redis, mongo] = await Promise.all([new RedisServer().start(), new MongoServer().start()]);
  const settings = { rate_limiting_per_second: 3, "shutdown.drain_seconds": 3 };
  const stack = await startStack({
    redisUrl: forThisTest(redis).url,
    mongoUrl: forThisTest(mongo).url,
    replicas: 3,
    settings,
  });
  const consumers = Array.from({ length: 20 }, () => stack.consumer());
  for (const { call } of consumers) await call();
  const load = new Load(consumers);
  const seen = (answers) => {
    const totals = Object.fromEntries(consumers.map(({ id }) => [id, { served: 1, refused: 0 }]));
    for (const { consumer, status } of answers) totals[consumer.id][{ 200: "served", 429: "refused" }[status]]++;
    return totals;
  };
  const stored = async () => {
    const { rows } = await listUsage(stack.limiters.at(-1), { from });
    return Object.fromEntries(rows.map(({ consumerId, served, refused }) => [consumerId, { served, refused }]));
  };
  return { stack, redis, mongo, load, seen, stored };
}

const sum = (totals) => Object.values(totals).reduce((calls, { served, refused }) => calls + served + refused, 0);

test("through a rollout, a MongoDB outage and an emptied Redis, the totals are what the clients saw", async () => {
  const { stack, redis, mongo, load, seen, stored } = await startFleet();
  await load.next(500);
  for (const old of [...stack.limiters]) {
    await old.stop("SIGTERM");
    await (await stack.replaceLimiter(old)).ready();
    await stack.healthyReplicas(3);
  }
  await mongo.stop();
  await expect.poll(() => stack.metric("usage_failing")).toBe(3);
  await load.next(1000);
  await mongo.start();
  await redis.call("FLUSHALL");
  await load.next(500);
  await redis.stop();
  await load.next(500);
  await redis.start();
  await load.resumes();

  const totals = seen(await load.stop());
  console.log(`the clients saw ${sum(totals)} calls, such as ${JSON.stringify(Object.values(totals)[0])}`);
  await expect.poll(stored, { interval: 500 }).toEqual(totals);
  expect(await stack.metric("usage_lost_total")).toBe(0);
  const { gaps } = (await listUsage(stack.limiters.at(-1), { from })).coverage;
  expect(gaps.map(({ cause }) => cause)).toEqual(["unrecorded"]);
});

test("after a kill -9 the totals are short by less than a minute of calls, never over, and say so", async () => {
  const { stack, load, seen, stored } = await startFleet();
  const callsAt = async (time) => {
    await expect.poll(Date.now, { timeout: 90_000, interval: 250 }).toBeGreaterThan(time);
    return load.answers.length;
  };
  const startedAt = Date.now();
  const earlier = await callsAt(startedAt + 5000);
  await callsAt(startedAt + 20_000);
  const totals = seen(await load.stop());
  await stack.limiters[0].stop("SIGKILL");

  const causes = async () => (await listUsage(stack.limiters.at(-1), { from })).coverage.gaps.map(({ cause }) => cause);
  await expect.poll(causes, { timeout: 90_000, interval: 1000 }).toContain("unwritten");
  const kept = await stored();
  for (const [id, { served, refused }] of Object.entries(kept)) {
    expect(served).toBeLessThanOrEqual(totals[id].served);
    expect(refused).toBeLessThanOrEqual(totals[id].refused);
  }
  console.log(`short by ${sum(totals) - sum(kept)} of ${sum(totals)} calls in 20 s`);
  // Less than the killed replica's third of the last 15 s.
  expect(sum(totals) - sum(kept)).toBeLessThan((load.answers.length - earlier) / 3);
});
