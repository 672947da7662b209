import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { PenaltyView } from "../../src/stores/penalties/penalty-view.js";
import { RedisPenalties } from "../../src/stores/penalties/redis-penalties.js";
import { DataLossWatch } from "../../src/stores/redis/data-loss.js";
import { waitFor } from "../harness/processes.js";
import { ClusterGroup } from "../harness/redis-groups.js";
import { RedisServer } from "../harness/servers.js";
import { penaltyOn, redisConnection } from "../harness/stores.js";
import { forThisTest } from "../harness/use-stack.js";

/** A replica's penalties and its watch. It talks to Redis only when told to, so it can be left behind. */
async function replicaOn(settings) {
  const redis = await redisConnection(settings);
  const replica = { redis, losses: 0 };
  const watch = new DataLossWatch(redis, () => replica.losses++);
  const view = new PenaltyView(new RedisPenalties(redis), { onLoss: () => watch.report(), onRestored() {} });
  const poll = async () => {
    await Promise.all([view.refresh(), watch.check()]);
    return Object.fromEntries(view.list().map(({ range, perMinute }) => [range, perMinute]));
  };
  await poll();
  return Object.assign(replica, { view, poll });
}

/** On the shared Redis, under a prefix of their own. */
async function fleet() {
  const keyPrefix = `${randomUUID()}:`;
  const join = () => replicaOn({ keyPrefix });
  const [one, other] = [await join(), await join()];
  const { client } = one.redis.topology;
  const key = `${keyPrefix}penalties`;
  return {
    one,
    other,
    join,
    client,
    key,
    empty: async () => client.del(await client.keys(`${keyPrefix}*`)),
    /** Gives a way back to the key as it is now, as a failover to a replica that lags does. */
    async snapshot(name = key) {
      const dump = await client.dumpBuffer(name);
      return () => client.restore(name, 60_000, dump, "REPLACE");
    },
    /** What the previous release writes. */
    previous: {
      add: (penalty) => client.hset(key, penalty.range, JSON.stringify(penalty), "revision", randomUUID()),
      remove: (range) => client.multi().hdel(key, range).hset(key, "revision", randomUUID()).exec(),
    },
  };
}

const [A, B, C] = ["192.0.2.1", "192.0.2.2", "198.51.100.0/24"];

describe("after Redis is emptied", () => {
  test("penalties come back as they were, though a new replica and the previous release write first", async () => {
    const { one, join, empty, previous, client, key } = await fleet();
    await one.view.add([penaltyOn(A, 0), penaltyOn(B, Number.MAX_SAFE_INTEGER, 90 * 86_400_000)]);
    const before = one.view.list();
    await empty();
    await previous.add(penaltyOn(C, 1, 60_000));
    const fresh = await join();
    await one.poll();
    expect(await fresh.poll()).toEqual({ [A]: 0, [B]: Number.MAX_SAFE_INTEGER, [C]: 1 });
    expect(fresh.view.list().slice(1)).toEqual(before);
    expect([one.losses, fresh.losses]).toEqual([1, 0]);
    expect(await client.ttl(key)).toBeGreaterThan(89 * 86_400);
  });

  test.each(["behind", "current"])(
    "nothing lifted or changed is undone, when the replica that is %s goes first",
    async (first) => {
      const { one, other, empty, previous } = await fleet();
      await one.view.add([penaltyOn(A, 0), penaltyOn(B, 0), penaltyOn(C, 9)]);
      await other.poll();
      await one.view.remove([A]);
      await one.view.put([penaltyOn(C, 1)]);
      await previous.remove(B);
      await one.poll();
      await one.poll();
      await empty();
      for (const replica of first === "behind" ? [other, one] : [one, other]) await replica.poll();
      expect([await one.poll(), await other.poll()]).toEqual([{ [C]: 1 }, { [C]: 1 }]);
    },
  );

  test("a replica that returns late does not undo a lift made since", async () => {
    const { one, other, empty } = await fleet();
    await one.view.add([penaltyOn(A, 0)]);
    await other.poll();
    await empty();
    await one.poll();
    await one.view.remove([A]);
    expect(await other.poll()).toEqual({});
  });

  test("the loss is reported with no penalty too", async () => {
    const { one, empty } = await fleet();
    await empty();
    await one.poll();
    expect(one.losses).toBe(1);
  });
});

test("a Redis that goes back in time gets the changes that it missed", async () => {
  const { one, other, snapshot } = await fleet();
  await one.view.add([penaltyOn(A, 0)]);
  await other.poll();
  const goBack = await snapshot();
  await one.view.remove([A]);
  await one.view.add([penaltyOn(B, 0)]);
  await goBack();
  await one.poll();
  expect(await other.poll()).toEqual({ [B]: 0 });
  expect([one.losses, other.losses]).toEqual([1, 1]);
});

test("a restart from an old snapshot is a loss, though the penalties are the same", async () => {
  const { one, client } = await fleet();
  await client.hincrby(one.redis.key("heartbeat:0"), "at", -60_000);
  await one.poll();
  expect(one.losses).toBe(1);
});

test("the last penalty expiring, or being lifted by either release, is no loss", async () => {
  const { one, other, previous } = await fleet();
  for (const [forMs, end] of [
    [300, () => expect.poll(one.poll).toEqual({})],
    [60_000, () => one.view.remove([A])],
    [60_000, () => previous.remove(A)],
  ]) {
    await one.view.add([penaltyOn(A, 0, forMs)]);
    await other.poll();
    await end();
    expect([await other.poll(), await one.poll()]).toEqual([{}, {}]);
  }
  expect([one.losses, other.losses]).toEqual([0, 0]);
});

test("a penalty can be lifted from a full Redis", async () => {
  const server = await forThisTest(new RedisServer()).start();
  const { view } = await replicaOn({ url: server.url });
  await view.add([penaltyOn(A, 0)]);
  await server.call("CONFIG", "SET", "maxmemory", 1);
  expect(await view.remove([A])).toEqual([true]);
  expect(view.list()).toEqual([]);
});

test("on a Cluster a failover is no loss, and the emptying of any one shard is", async () => {
  const cluster = await forThisTest(new ClusterGroup()).start();
  const keyPrefix = ["a:", "b:", "c:", "d:", "e:", "f:"].find(
    (each) => cluster.shardOf(`${each}penalties`) === cluster.primary,
  );
  const join = () => replicaOn({ url: cluster.url, topology: "cluster", keyPrefix });
  const one = await join();
  await one.view.add([penaltyOn(A, 0)]);
  await cluster.replica.call("CLUSTER", "FAILOVER");
  await cluster.promoted();
  await expect.poll(() => one.redis.recover().then(one.poll)).toEqual({ [A]: 0 });
  expect(one.losses).toBe(0);

  await cluster.shards[1].call("FLUSHALL");
  await waitFor("the loss to be seen", () => one.poll().then(() => one.losses === 1));
  await cluster.replica.call("FLUSHALL");
  expect(await one.poll()).toEqual({ [A]: 0 });
  expect(await cluster.replica.call("HEXISTS", `${keyPrefix}penalties`, A)).toBe(1);
});
