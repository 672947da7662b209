import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { expect, inject, onTestFinished, test } from "vitest";
import { HOUR, MINUTE } from "../../src/policy/periods.js";
import { openMongo } from "../../src/stores/mongo.js";
import { MongoOverrides } from "../../src/stores/overrides/mongo-overrides.js";
import { readOverride } from "../../src/stores/overrides/stored-override.js";

const added = (id, fields) => ({
  id,
  after: readOverride({ id, consumer_id: id, kind: "suspension", from_date: "2020-01-01", ...fields }),
});

/** Two replicas' stores on one database, with a clock that the test moves. */
function twoStores() {
  const mongo = openMongo(`${inject("mongoUrl")}/test-${randomUUID()}`);
  onTestFinished(() => mongo.close());
  const clock = { now: Date.now() };
  const state = { isDown: false };
  const connect = () => (state.isDown ? Promise.reject(new Error("MongoDB is down")) : mongo.connect());
  const [writer, reader] = [mongo, { ...mongo, connect }].map(
    (each) => new MongoOverrides(each, pino({ enabled: false }), () => clock.now),
  );
  const idsAfter = async (ms) => {
    clock.now += ms;
    await reader.refresh();
    return reader.view
      .all()
      .map(({ id }) => id)
      .sort();
  };
  return { writer, reader, clock, state, idsAfter, collection: mongo.db.collection("rate_limit_overrides") };
}

test("overrides outlast a dropped collection, and a minute after it is refilled are the backup's", async () => {
  const { writer, reader, idsAfter, collection } = twoStores();
  await writer.write([added("a"), added("b")]);
  const [first, second] = await collection.find().toArray();
  await writer.write([added("later")]);
  expect(await idsAfter(0)).toEqual(["a", "b", "later"]);

  await collection.drop();
  for (const ms of [0, 30 * MINUTE.ms]) expect(await idsAfter(ms)).toEqual(["a", "b", "later"]);
  expect(reader.outage.error.message).toContain("vanished");
  await collection.insertOne(first);
  expect(await idsAfter(MINUTE.ms / 2)).toEqual(["a", "b", "later"]);
  await collection.insertOne(second);
  expect(await idsAfter(MINUTE.ms / 2)).toEqual(["a", "b"]);
  expect(reader.outage.error).toBeUndefined();
});

test("a removal holds at once, and documents that have ended are deleted", async () => {
  const { writer, reader, clock, idsAfter, collection } = twoStores();
  await writer.write([
    added("lasting"),
    added("removed"),
    added("brief", { to_date: new Date(clock.now + 1000).toISOString() }),
  ]);
  expect(await idsAfter(0)).toHaveLength(3);
  const unchanged = reader.view.of("lasting");
  await writer.write([{ id: "removed" }]);
  expect(await idsAfter(1000)).toEqual(["lasting"]);
  expect(reader.view.of("lasting")).toBe(unchanged);
  await idsAfter(HOUR.ms + MINUTE.ms);
  expect(await collection.distinct("_id")).toEqual(["lasting"]);
});

test("they stay while MongoDB is down, and a replica that was long away misses no removal", async () => {
  const { writer, reader, clock, state, idsAfter } = twoStores();
  await writer.write([added("a")]);
  expect(reader.waitingFor()).toBe("the overrides are loading");
  await idsAfter(0);
  state.isDown = true;
  await expect(reader.refresh()).rejects.toThrow("down");
  expect(reader.view.of("a")).toHaveLength(1);

  await writer.write([{ id: "a" }]);
  clock.now += 2 * HOUR.ms;
  await writer.refresh();
  state.isDown = false;
  expect(await idsAfter(0)).toEqual([]);
});
