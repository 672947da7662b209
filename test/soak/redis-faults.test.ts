import { once } from "node:events";
import { connect, createServer } from "node:net";
import slotOf from "cluster-key-slot";
import { describe, expect, onTestFinished, test } from "vitest";
import { atOnce, statuses, tally, times } from "../harness/http.js";
import { CALLERS, counted, failures, Load, PLENTY } from "../harness/load.js";
import { waitFor } from "../harness/processes.js";
import { ClusterGroup, SentinelGroup } from "../harness/redis-groups.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

async function underLoad({ url, settings }, count = 1) {
  const stack = await startStack({ redisUrl: url, settings: { rate_limiting_per_month: PLENTY, ...settings } });
  const consumers = Array.from({ length: count }, () => stack.consumer());
  await Promise.all(consumers.map((consumer) => consumer.call()));
  const load = new Load(consumers);
  await load.next();
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  return { stack, consumers, load };
}

const failsOpen = (load) => waitFor("a call to go uncounted", async () => counted(await load.next(10)).length < 10);

/** Sentinel announces a failover after it has begun to name the new primary, which costs a second reconnection. */
async function remainingOf(consumer) {
  let remaining = -1;
  await waitFor("a counted call", async () => {
    ({ remaining } = await consumer.call());
    return remaining !== -1;
  });
  return remaining;
}

/** No client saw an error, Envoy never had to give up on a Check, and no counter is above its Consumer's calls. */
async function expectNoHarm({ stack, consumers, load }) {
  const answers = await load.stop();
  expect(failures(answers)).toEqual([]);
  expect((await stack.failOpens()).envoys).toBe(0);
  for (const consumer of consumers) {
    const known = counted(answers).filter((answer) => answer.consumer === consumer).length + 2;
    // A script that was on its way may have run, once.
    expect(PLENTY - (await remainingOf(consumer))).toBeLessThanOrEqual(known + CALLERS);
  }
}

describe("a single Redis", () => {
  test.each([
    ["killed and restarted empty", (redis) => redis.stop(), (redis) => redis.start()],
    ["frozen", (redis) => redis.signal("SIGSTOP"), (redis) => redis.signal("SIGCONT")],
    [
      "full",
      (redis) => redis.call("CONFIG", "SET", "maxmemory", 1),
      (redis) => redis.call("CONFIG", "SET", "maxmemory", 0),
    ],
    // Port 0 on loopback: a primary that can never be reached.
    ["demoted", (redis) => redis.call("REPLICAOF", "127.0.0.1", 0), (redis) => redis.call("REPLICAOF", "NO", "ONE")],
  ])("%s under load harms no client, is logged once, and limiting resumes", async (_, breakIt, mendIt) => {
    const redis = await forThisTest(new RedisServer()).start();
    const run = await underLoad(redis);
    await breakIt(redis);
    await failsOpen(run.load);
    expect(counted(await run.load.next(200))).toEqual([]);
    expect(await run.stack.metric('outage{part="redis"}')).toBe(1);
    await mendIt(redis);
    await run.load.resumes();
    await expectNoHarm(run);
    await expect.poll(() => run.stack.events("outage_ended")).toHaveLength(1);
    expect(run.stack.events("outage_began")).toHaveLength(1);
  });

  test("with its connections killed again and again, every key still expires", async () => {
    const redis = await forThisTest(new RedisServer()).start();
    const { stack, load } = await underLoad(redis, 20);
    await times(5, () => redis.call("CLIENT", "KILL", "TYPE", "normal").then(() => load.resumes()));
    expect(failures(await load.stop())).toEqual([]);
    const keys = await redis.call("KEYS", "*");
    expect(keys.length).toBeGreaterThan(40);
    for (const key of keys)
      expect(await stack.redis.ttl(key)).toSatisfy((seconds) => seconds !== -1 && seconds <= 30 * 86_400);
  });

  test("a slow handshake still ends in a connection, and a reply that is lost is not asked for again", async () => {
    const redis = await forThisTest(new RedisServer()).start();
    let loseReplyTo;
    const proxy = createServer((client) => {
      const server = connect(redis.port, "127.0.0.1");
      for (const socket of [client, server])
        socket.on("error", () => {}).on("close", () => [client, server].map((each) => each.end()));
      client.on("data", (bytes) => {
        if (loseReplyTo && bytes.includes(loseReplyTo)) {
          loseReplyTo = undefined;
          server
            .unpipe(client)
            .once("data", () => client.destroy())
            .resume();
        }
        server.write(bytes);
      });
      // Longer than redis.timeout_ms.
      setTimeout(() => server.pipe(client), 600);
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void proxy.close());
    await once(proxy, "listening");
    const stack = await startStack({
      redisUrl: `redis://127.0.0.1:${proxy.address().port}`,
      settings: { rate_limiting_per_day: 10 },
    });
    const { call, id } = stack.consumer();
    expect((await call()).remaining).toBe(9);
    loseReplyTo = `count:consumer:${id}`;
    expect(await call()).toMatchObject({ status: 200, remaining: -1 });
    await expect.poll(() => stack.events("outage_ended")).toHaveLength(1);
    expect((await call()).remaining).toBe(7);
  });
});

describe.each([
  ["Sentinel", SentinelGroup],
  ["Cluster", ClusterGroup],
])("under %s", (_, Group) => {
  test.each(["SIGKILL", "SIGSTOP"])("limiting resumes on the replica when the primary gets %s", async (signal) => {
    const group = await forThisTest(new Group()).start();
    const run = await underLoad(group, 30);
    group.primary.signal(signal);
    await failsOpen(run.load);
    await group.promoted();
    await run.load.resumes();
    await expectNoHarm(run);
    // The counts from before came over.
    expect(await remainingOf(run.consumers[0])).toBeLessThan(PLENTY - 4);
  });
});

test("when Sentinel hands over from a primary that still answers, the counting follows", async () => {
  const group = await forThisTest(new SentinelGroup()).start();
  const run = await underLoad(group);
  await group.sentinel.call("SENTINEL", "FAILOVER", "obp");
  await group.promoted();
  const key = `${run.stack.name}:count:consumer:${run.consumers[0].id}`;
  const before = await group.replica.call("GET", key);
  await expect.poll(() => group.replica.call("GET", key), { timeout: 5000 }).not.toBe(before);
  await run.load.resumes();
  await expectNoHarm(run);
});

describe("a Cluster", () => {
  test("runs every limiter exactly, with no fail-open, also while a slot moves", async () => {
    const cluster = await forThisTest(new ClusterGroup()).start();
    const stack = await startStack({
      redisUrl: cluster.url,
      replicas: 2,
      settings: { ...cluster.settings, rate_limiting_per_hour: 20, "self_service.rate_limit.mode": "enforce" },
    });
    const consumers = ["{a}", "b{", "}{", "plain", "{}"].map((id) => {
      const token = stack.directory.addToken({ consumer: stack.directory.addConsumer(id) });
      return () => stack.call(BANKS, { headers: { DirectLogin: `token=${token}` } });
    });
    expect(tally(statuses(await atOnce(250, (at) => consumers[at % 5]())))).toEqual({ 200: 100, 429: 150 });
    const signUp = () => stack.call("/obp/v6.0.0/users", { method: "POST" });
    expect(tally(statuses(await atOnce(10, signUp)))).toEqual({ 201: 3, 429: 7 });
    const logIn = () =>
      stack.call("/my/logins/direct", { method: "POST", headers: { DirectLogin: "username={x},password=y" } });
    expect(tally(statuses(await atOnce(10, logIn)))[429]).toBe(4);
    await stack.limiter.json("penalty", "add", "127.9.0.1", "--per-minute", "0", "--for", "1h");
    await expect.poll(async () => (await stack.call(BANKS, { from: "127.9.0.1" })).status).toBe(429);
    expect((await stack.limiter.cli("doctor")).stdout).toContain("Redis: it does not persist its data");

    const { id, call } = stack.consumer();
    const key = `${stack.name}:count:consumer:${id}`;
    const from = cluster.shardOf(key);
    const to = cluster.shards.find((shard) => shard !== from);
    const [fromId, toId] = await Promise.all([from, to].map((shard) => shard.call("CLUSTER", "MYID")));
    const remaining = [];
    for (const [node, ...command] of [
      [to, "CLUSTER", "SETSLOT", slotOf(key), "IMPORTING", fromId],
      [from, "CLUSTER", "SETSLOT", slotOf(key), "MIGRATING", toId],
      [from, "MIGRATE", "127.0.0.1", to.port, key, 0, 5000],
      [to, "CLUSTER", "SETSLOT", slotOf(key), "NODE", toId],
      [from, "CLUSTER", "SETSLOT", slotOf(key), "NODE", toId],
    ]) {
      await node.call(...command);
      remaining.push(...(await times(2, call)).map((answer) => answer.remaining));
    }
    expect(remaining).toEqual([19, 18, 17, 16, 15, 14, 13, 12, 11, 10]);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  });

  test("that loses a shard fails open for that shard's subjects alone, and survives losing them all", async () => {
    const cluster = await forThisTest(new ClusterGroup()).start();
    const run = await underLoad(cluster, 30);
    const { stack, load } = run;
    const lost = cluster.shards[2];
    const isOnLost = ({ consumer }) => cluster.shardOf(`${stack.name}:count:consumer:${consumer.id}`) === lost;
    lost.signal("SIGSTOP");
    await waitFor("the others to notice", async () => /fail /.test(await cluster.primary.call("CLUSTER", "NODES")));
    expect(counted((await load.next(300)).filter(isOnLost))).toEqual([]);
    lost.signal("SIGCONT");
    await cluster.everyNodeSays(["INFO"], /cluster_state:ok/);
    await load.resumes();
    expect(load.answers.filter((answer) => !answer.counted && !isOnLost(answer))).toEqual([]);
    expect(stack.events("outage_began")).toHaveLength(1);

    await cluster.stop();
    await load.next(200);
    await Promise.all(cluster.servers.map((node) => node.start(...node.options)));
    await cluster.everyNodeSays(["INFO"], /cluster_state:ok/);
    await load.resumes();
    await expectNoHarm(run);
  });
});
