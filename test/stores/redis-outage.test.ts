import { expect, test } from "vitest";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

async function start({ running = true } = {}) {
  const redis = await forThisTest(new RedisServer()).start();
  if (!running) await redis.stop();
  const consumers = {};
  const stack = await startStack({
    redisUrl: redis.url,
    settings: { "self_service.rate_limit.mode": "enforce" },
    async prepare(stack) {
      consumers.limited = await stack.consumerWith({ hour: 1000 });
      consumers.blocked = await stack.consumerWith({ minute: 10, hour: 0, day: 0 });
    },
  });
  return { redis, stack, ...consumers };
}

const UNCOUNTED = { status: 200, limit: -1, remaining: -1, reset: -1 };

test("with Redis stopped calls are served, and when it returns limiting resumes unaided", async () => {
  const { redis, stack, limited, blocked } = await start();
  expect((await limited.call()).remaining).toBe(999);
  await redis.stop();

  for (const answer of await atOnce(200, () => limited.call())) expect(answer).toMatchObject(UNCOUNTED);
  expect(await stack.failOpens()).toEqual({ ours: 200, envoys: 0 });
  expect(await stack.call(BANKS)).toMatchObject(UNCOUNTED);
  expect(tally(statuses(await times(5, () => stack.call("/obp/v6.0.0/users", { method: "POST" }))))).toEqual({
    201: 5,
  });
  expect(await blocked.call()).toMatchObject({
    status: 429,
    reset: 0,
    message: expect.stringContaining("per hour is 0"),
  });
  expect((await stack.limiter.probe("/readyz")).status).toBe(200);

  await redis.start();
  // None of the calls of the outage was queued and counted late.
  await expect.poll(limited.call).toMatchObject({ limit: 1000, remaining: 999 });
  await expect.poll(() => stack.events("outage_ended")).toHaveLength(1);
  expect(stack.events("outage_began")).toMatchObject([{ part: "Redis" }]);
});

test("the limiter starts without Redis", async () => {
  const { redis, limited } = await start({ running: false });
  expect(await limited.call()).toMatchObject(UNCOUNTED);
  await redis.start();
  await expect.poll(limited.call).toMatchObject({ limit: 1000, remaining: 999 });
});

test("flushing Redis's scripts under load loses no count", async () => {
  const { stack, limited } = await start();
  await atOnce(10, () =>
    times(30, async (at) => Promise.all([limited.call(), at % 3 === 0 && stack.redis.script("FLUSH")])),
  );
  expect((await stack.counters(`consumer:${limited.id}`)).hour).toBe(300);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test("however long its own timeouts, the limiter answers before Envoy gives up", async () => {
  const redis = await forThisTest(new RedisServer()).start();
  const stack = await startStack({
    redisUrl: redis.url,
    settings: { "redis.timeout_ms": 1400, "identity.timeout_ms": 1400 },
  });
  // OBP never answers the look-up, and Redis stops answering while the limiter waits for it.
  stack.intercept = ({ url }) =>
    url === BANKS ? undefined : stack.redis.client("PAUSE", 5000).then(() => new Promise(() => {}));
  expect((await stack.consumer().call()).status).toBe(200);
  expect((await stack.failOpens()).envoys).toBe(0);
});
