// MongoDB and OBP failing. redis-faults.test.ts has Redis.
import { expect, test } from "vitest";
import { V7 } from "../../src/obp/generations.js";
import { FEED_PATH } from "../../src/obp/records-feed.js";
import { movableClock } from "../harness/clock.js";
import { IdentityProvider } from "../harness/identity-provider.js";
import { counted, failures, Load, PLENTY } from "../harness/load.js";
import { MongoServer } from "../harness/servers.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

async function start(options) {
  const provider = forThisTest(new IdentityProvider());
  const consumers = {};
  const stack = await startStack({
    ...options,
    async prepare(stack) {
      for (const [name, limits] of Object.entries({
        busy: { day: PLENTY },
        suspended: { day: 0 },
        changed: { day: 5 },
      })) {
        consumers[name] = stack.consumer();
        stack.directory.addRecord(consumers[name].id, limits, name);
      }
      return { ...stack.syncSettings(), ...(await provider.start(stack.directory)) };
    },
  });
  const withNewToken = async (consumer) => stack.call(BANKS, { headers: await provider.headersFor(consumer) });
  for (const consumer of Object.values(consumers)) await Promise.all([consumer.call(), withNewToken(consumer)]);
  return { stack, provider, withNewToken, ...consumers };
}

test.each([
  ["killed", (mongo) => mongo.stop(), (mongo) => mongo.start()],
  ["frozen", (mongo) => mongo.child.process.kill("SIGSTOP"), (mongo) => mongo.child.process.kill("SIGCONT")],
])(
  "with MongoDB %s under load, limits hold, and a change made meanwhile arrives afterwards",
  async (_, breakIt, mendIt) => {
    const mongo = await forThisTest(new MongoServer()).start();
    const { stack, withNewToken, busy, suspended, changed } = await start({ mongoUrl: mongo.url });
    const load = new Load([busy]);
    await breakIt(mongo);
    stack.directory.addRecord(changed.id, { day: 0 }, "changed");
    await expect.poll(() => stack.metric("records_age_seconds")).toBeGreaterThan(2);
    expect((await withNewToken(suspended)).status).toBe(429);
    expect((await stack.limiter.probe("/readyz")).status).toBe(200);

    await mendIt(mongo);
    await expect.poll(async () => (await changed.call()).message).toContain("blocked");
    const answers = await load.stop();
    expect(failures(answers)).toEqual([]);
    expect((await stack.counters(`consumer:${busy.id}`)).day).toBe(answers.length + 2);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  },
);

test.each(["killed", "frozen"])(
  "with OBP %s under load, known Consumers keep their limits, also on new tokens",
  async (how) => {
    const clock = movableClock();
    const { stack, provider, withNewToken, busy, suspended, changed } = await start(clock);
    const load = new Load([busy]);
    // Only to the limiter, so that the load goes on and its answers can be read.
    const thaw = [];
    if (how === "killed") await stack.obp.stop();
    else
      stack.intercept = ({ url }) =>
        [V7.identityPath, FEED_PATH].includes(url) ? new Promise((resolve) => thaw.push(resolve)) : undefined;
    provider.stop();
    stack.directory.addRecord(changed.id, { day: 0 }, "changed");
    expect((await withNewToken(suspended)).status).toBe(429);

    // Every answer is now out of date.
    await clock.set(stack, Date.now() + 30 * 60_000);
    expect((await withNewToken(suspended)).status).toBe(429);
    expect((await suspended.call()).status).toBe(429);
    expect(await withNewToken(changed)).toMatchObject({ limit: 5, remaining: 2 });
    expect(counted(await load.next())).toHaveLength(100);

    stack.intercept = undefined;
    for (const resolve of thaw) resolve();
    if (how === "killed") await stack.obp.start();
    await expect.poll(async () => (await changed.call()).message).toContain("blocked");
    const { length } = await load.stop();
    expect((await stack.counters(`consumer:${busy.id}`)).day).toBe(length + 2);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  },
);

test("the mirror outlasts a replica that is killed while it writes a fetch", async () => {
  const { stack, changed } = await start();
  const state = stack.mongo.db().collection("rate_limits_state");
  for (let at = 0; at < 5000; at++) stack.directory.addRecord(`bulk-${at}`, { day: 1 });
  await expect.poll(() => stack.records.countDocuments(), { interval: 5 }).toBeGreaterThan(3);
  await stack.limiter.stop("SIGKILL");
  expect((await state.findOne()).applying_until).toBeInstanceOf(Date);
  stack.directory.addRecord(changed.id, { day: 0 }, "changed");
  await stack.replaceLimiter(stack.limiter);
  await expect
    .poll(async () => (await changed.call()).message, { interval: 250, timeout: 30_000 })
    .toContain("blocked");
});

test("a replica that starts while MongoDB is down enforces overrides and OBP's records, and saves those later", async () => {
  const mongo = await forThisTest(new MongoServer()).start();
  const { stack, busy, suspended, changed } = await start({ mongoUrl: mongo.url });
  await stack.limiter.json("limits", "suspend", busy.id, "--for", "1h");
  await Promise.all([mongo.stop(), stack.limiter.stop()]);
  await (await stack.replaceLimiter(stack.limiter)).ready();
  await expect.poll(async () => (await busy.call()).status).toBe(429);
  await expect.poll(async () => (await suspended.call()).status).toBe(429);
  stack.directory.addRecord(changed.id, { day: 0 }, "changed");
  await expect.poll(async () => (await changed.call()).message).toContain("blocked");

  await mongo.start();
  await expect
    .poll(async () => {
      expect((await changed.call()).status).toBe(429);
      return stack.records.findOne({ consumer_id: changed.id });
    })
    .toMatchObject({ per_day_call_limit: 0 });
});

test("a replica that starts while OBP is down is ready, and knows the fleet's Consumers", async () => {
  const { stack, withNewToken, suspended } = await start();
  await stack.obp.stop();
  await stack.limiter.stop();
  await (await stack.replaceLimiter(stack.limiter)).ready();
  await expect.poll(async () => (await withNewToken(suspended)).status).toBe(429);
  expect((await suspended.call()).status).toBe(429);
});
