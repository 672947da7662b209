import { randomUUID } from "node:crypto";
import { expect, inject, onTestFinished, test } from "vitest";
import { MONTH, SECOND } from "../../src/policy/periods.js";
import { openMongo } from "../../src/stores/mongo.js";
import { MongoUsage } from "../../src/stores/usage/mongo-usage.js";
import { callBy, refusedBy, usageOf } from "../harness/usage.js";
import { replicaOn, testHistoryOn } from "./usage-history.js";

function newStore(mongo = newMongo()) {
  return new MongoUsage(mongo);
}

function newMongo() {
  const mongo = openMongo(`${inject("mongoUrl")}/test-${randomUUID()}`);
  onTestFinished(() => mongo.close());
  return mongo;
}

testHistoryOn(newStore);

test("replicas that write the same new rows at once, and repeat writes that had succeeded, count each call once", async () => {
  const store = newStore();
  const failed = new Set();
  for (const method of ["add", "saveSpells", "saveWriter"]) {
    store[method] = async (writer, ...rest) => {
      const answer = await MongoUsage.prototype[method].call(store, writer, ...rest);
      if (failed.size < failed.add(`${method} ${writer.id ?? writer}`).size) throw new Error("the answer was lost");
      return answer;
    };
  }
  const ids = Array.from({ length: 600 }, (_, at) => `$consumer.${at}`);
  const replicas = [replicaOn(store), replicaOn(store), replicaOn(store)];
  await Promise.all(
    replicas.map(async (replica) => {
      for (let round = 0; round < 4; round++) {
        for (const id of ids) replica.callAt("2027-01-10T10:00Z", callBy(id));
        replica.callAt("2027-01-10T10:00Z", callBy(ids[0]), refusedBy(usageOf(SECOND, 1, 1)));
        await replica.writer.flush().catch(() => undefined);
      }
    }),
  );
  expect(failed.size).toBe(9);
  const [replica] = replicas;
  expect((await replica.rows(MONTH)).map(({ served }) => served)).toEqual(ids.map(() => 12));
  expect((await replica.history.spells(await replica.history.coverage({}), ids[0])).spells).toMatchObject([
    { calls: 12 },
  ]);
});

test("what a restore from a backup takes away is a gap", async () => {
  const mongo = newMongo();
  const replica = replicaOn(newStore(mongo));
  const writers = mongo.db.collection("usage_writers");
  const writeAt = (time) => {
    replica.callAt(`2027-01-10T${time}Z`);
    return replica.writer.flush();
  };
  const gaps = async () => (await replica.history.coverage({ from: "2027-01-10T10:00" })).gaps;
  await writeAt("10:10");
  const backup = await writers.findOne();
  await writeAt("10:20");
  expect(await gaps()).toEqual([]);

  await writers.replaceOne({ _id: backup._id }, backup);
  await writeAt("10:30");
  expect(await gaps()).toEqual([{ cause: "erased", start: Date.parse("2027-01-10T10:10Z"), end: replica.time }]);
});
