import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { BSON, BSONRegExp, Decimal128, Double, Int32, Long, ObjectId } from "mongodb";
import { describe, expect, test } from "vitest";
import { TOKEN_PATH } from "../../src/demo/sample-obp/login-endpoints.js";
import { FEED_PATH } from "../../src/obp/records-feed.js";
import { movableClock } from "../harness/clock.js";
import { MongoServer } from "../harness/servers.js";
import { recordDocument } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack, useStack } from "../harness/use-stack.js";

/** As each of the two replicas sees it, since Envoy takes them in turn. */
const limitsOf = (consumer) => async () => [(await consumer.call()).limit, (await consumer.call()).limit];
const onBoth = (limit) => [limit, limit];

/** The driver writes only UTF-8, so this sends an insert of its own making (OP_MSG, with a document sequence). */
async function insertBytes({ records, baseSettings }, document) {
  const int32 = (value) => Buffer.from(Int32Array.of(value).buffer);
  const sequence = Buffer.concat([Buffer.from("documents\0"), document]);
  const command = BSON.serialize({ insert: records.collectionName, $db: records.dbName });
  const sections = [Buffer.of(0), command, Buffer.of(1), int32(sequence.length + 4), sequence];
  const message = Buffer.concat([int32(1), int32(0), int32(2013), int32(0), ...sections]);
  const socket = connect(Number(new URL(baseSettings["mongodb.url"]).port), "127.0.0.1");
  socket.write(Buffer.concat([int32(message.length + 4), message]));
  const [reply] = await once(socket, "data");
  socket.destroy();
  expect(BSON.deserialize(reply.subarray(21))).toMatchObject({ n: 1 });
}

describe("records written straight to a standalone MongoDB", () => {
  const stack = useStack({ replicas: 2 });

  test("take effect on every replica within 10 s, as do edits and deletions", async () => {
    const [added, edited, deleted] = [
      stack.consumer(),
      await stack.consumerWith({ day: 5000 }),
      await stack.consumerWith({ day: 6000 }),
    ];
    await expect.poll(limitsOf(deleted), { timeout: 10_000 }).toEqual(onBoth(6000));

    await stack.records.insertOne(recordDocument(added.id, { day: 7000 }));
    // With no change to updated_at, which other writers may not keep.
    await stack.records.updateOne({ consumer_id: edited.id }, { $set: { per_day_call_limit: 8000 } });
    await stack.records.deleteOne({ consumer_id: deleted.id });
    await expect.poll(limitsOf(deleted), { timeout: 10_000 }).toEqual(onBoth(-1));
    expect(await limitsOf(added)()).toEqual(onBoth(7000));
    expect(await limitsOf(edited)()).toEqual(onBoth(8000));
  });

  test("read the same in any BSON type, and one that cannot be read is reported and skipped", async () => {
    const consumer = stack.consumer();
    const thousands = [
      new Int32(1000),
      new Double(1000),
      Long.fromNumber(1000),
      Decimal128.fromString("1E+3"),
      "1000",
      " 1000 ",
    ];
    const asText = { from_date: "2020-01-01", to_date: "2100-01-01T02:00:00.000+02:00" };
    await stack.records.insertMany([
      ...thousands.map((day) => recordDocument(consumer.id, { day })),
      { _id: new ObjectId(), consumer_id: consumer.id, per_day_call_limit: 1000, ...asText },
      recordDocument(consumer.id, { day: "lots" }, { rate_limiting_id: "bad-limit" }),
      recordDocument(consumer.id, { day: 1 }, { rate_limiting_id: "bad-date", to_date: "01/02/2030" }),
    ]);
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(7000));
    await expect
      .poll(() => stack.limiter.events("record_unreadable"))
      .toMatchObject([
        { id: "bad-limit", msg: expect.stringContaining('per_day_call_limit is "lots"') },
        { id: "bad-date", msg: expect.stringContaining('to_date is "01/02/2030"') },
      ]);
  });

  test("one that the driver cannot decode is named, and holds up no other", async () => {
    const consumer = stack.consumer();
    const named = (rate_limiting_id, note) => recordDocument(consumer.id, { day: 1 }, { rate_limiting_id, note });
    await stack.records.insertMany([
      named("regex", new BSONRegExp("(?i)a++")),
      recordDocument(consumer.id, { day: 5000 }),
    ]);
    await insertBytes(
      stack,
      Buffer.from(BSON.serialize(named("latin-1", "caf?")).toString("latin1").replace("caf?", "café"), "latin1"),
    );
    await expect.poll(limitsOf(consumer), { timeout: 10_000 }).toEqual(onBoth(5000));
    await expect
      .poll(() => stack.limiter.events("record_unreadable").map(({ id }) => id))
      .toEqual(expect.arrayContaining(["regex", "latin-1"]));
  });

  test("a change to nothing but a number's fraction is seen", async () => {
    const consumer = await stack.consumerWith({ day: 0.5 });
    await expect.poll(() => stack.events("record_unreadable").filter(({ msg }) => msg.includes("0.5"))).toHaveLength(2);
    await stack.records.updateOne({ consumer_id: consumer.id }, { $set: { per_day_call_limit: new Double(0) } });
    await expect.poll(limitsOf(consumer), { timeout: 10_000 }).toEqual(onBoth(0));
  });
});

test("on a replica set, a change reaches every replica within 1 s", async () => {
  const mongo = await forThisTest(new MongoServer()).start({ replicaSet: true });
  const stack = await startStack({ mongoUrl: mongo.url, replicas: 2 });
  const consumer = await stack.consumerWith({ day: 5000 });
  await expect.poll(limitsOf(consumer)).toEqual(onBoth(5000));
  await stack.records.updateOne({}, { $set: { per_day_call_limit: 6000 } });
  await expect.poll(limitsOf(consumer), { timeout: 1000 }).toEqual(onBoth(6000));
  await stack.records.deleteMany({});
  await expect.poll(limitsOf(consumer)).toEqual(onBoth(-1));
  await stack.records.insertOne(recordDocument(consumer.id, { day: 7000 }));
  await expect.poll(limitsOf(consumer)).toEqual(onBoth(7000));

  // A drop ends the change stream. It may be the start of a restore, so it lifts no limit yet.
  await stack.records.drop();
  const witness = await stack.consumerWith({ day: 5000 });
  await expect.poll(limitsOf(witness)).toEqual(onBoth(5000));
  expect(await limitsOf(consumer)()).toEqual(onBoth(7000));
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test("a backup that is imported straight after a drop is stored, though the replica still has it all", async () => {
  const stack = await startStack();
  const { id } = stack.consumer();
  await stack.limiter.json("records", "add", id, "--per-day", "5");
  await stack.limiter.json("limits", "suspend", id);
  const backup = join(stack.folder, "backup.yaml");
  writeFileSync(backup, (await stack.limiter.cli("records", "export")).stdout);
  const db = stack.mongo.db();
  await db.dropDatabase();
  await stack.limiter.json("records", "import", backup);
  expect(await stack.records.find().toArray()).toMatchObject([{ consumer_id: id, per_day_call_limit: 5 }]);
  expect(await db.collection("rate_limit_overrides").find().toArray()).toMatchObject([{ consumer_id: id }]);
});

test("with MongoDB down the last view stays in force, and a replica with none and no mirror counts but does not refuse", async () => {
  const mongo = await forThisTest(new MongoServer()).start();
  let consumer = {};
  const stack = await startStack({
    mongoUrl: mongo.url,
    settings: { rate_limiting_per_day: 0 },
    async prepare(stack) {
      consumer = stack.consumer();
      await stack.records.insertOne(recordDocument(consumer.id, { day: 5000 }), { writeConcern: { journal: true } });
    },
  });
  await mongo.stop();
  await expect.poll(() => stack.events("outage_began").map(({ part }) => part)).toContain("MongoDB");
  expect(await consumer.call()).toMatchObject({ status: 200, limit: 5000 });
  expect((await stack.limiter.probe("/readyz")).status).toBe(200);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);

  const late = await startStack({ mongoUrl: mongo.url, settings: { rate_limiting_per_day: 0 }, ready: false });
  const stranger = late.consumer();
  expect(await stranger.call()).toMatchObject({ status: 200, limit: -1 });
  expect((await late.counters(`consumer:${stranger.id}`)).day).toBe(1);
  expect(await late.metric('fail_opens_total{cause="records"}')).toBe(1);
  await expect
    .poll(() => late.limiter.probe("/readyz"))
    .toEqual({ status: 503, text: expect.stringContaining("MongoDB") });

  await mongo.start();
  await late.limiter.ready();
  expect((await stranger.call()).status).toBe(429);
  await stack.records.updateOne({}, { $set: { per_day_call_limit: 6000 } });
  await expect.poll(async () => (await consumer.call()).limit).toBe(6000);
});

describe("the mirror of OBP's records", () => {
  const stack = useStack({ replicas: 2, prepare: (stack) => stack.syncSettings() });
  const fetches = () => stack.seen.filter(({ url }) => url === FEED_PATH).length;
  const anotherFetch = async () => {
    const before = fetches();
    await expect.poll(fetches).toBeGreaterThan(before);
  };

  test("follows a record as it is made, suspended and deleted, and leaves local ones alone", async () => {
    const consumer = stack.consumer();
    const record = stack.directory.addRecord(consumer.id, { day: 5000 });
    record.bank_id = "kept-and-ignored";
    await expect.poll(limitsOf(consumer), { timeout: 3000 }).toEqual(onBoth(5000));
    expect(await stack.records.findOne({ consumer_id: consumer.id })).toMatchObject({
      rate_limiting_id: record.rate_limiting_id,
      source: "obp",
      bank_id: "kept-and-ignored",
      per_day_call_limit: 5000,
      to_date: new Date("2100-01-01T00:00:00Z"),
    });

    record.per_day_call_limit = "0";
    await expect.poll(limitsOf(consumer), { timeout: 3000 }).toEqual(onBoth(0));
    await stack.records.insertOne(recordDocument(consumer.id, { day: 6000 }));
    stack.directory.records.delete(record.rate_limiting_id);
    await expect
      .poll(() => stack.records.find({ consumer_id: consumer.id }).toArray())
      .toMatchObject([{ per_day_call_limit: 6000 }]);
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(6000));
  });

  test("a local copy of an OBP record neither doubles it nor outlives its suspension", async () => {
    const consumer = stack.consumer();
    const record = stack.directory.addRecord(consumer.id, { day: 5000 });
    await stack.records.insertOne({ ...record, updated_at: new Date("2099-01-01") });
    for (const limiter of stack.limiters) {
      await expect
        .poll(() => limiter.events("record_duplicate")[0])
        .toMatchObject({ id: record.rate_limiting_id, source: "local" });
    }
    expect(await limitsOf(consumer)()).toEqual(onBoth(5000));
    record.per_day_call_limit = "0";
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(0));
  });

  test("puts back a record of OBP's that another writer deletes at once", async () => {
    const consumer = stack.consumer();
    stack.directory.addRecord(consumer.id, { day: 5000 });
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(5000));
    await stack.records.deleteOne({ consumer_id: consumer.id });
    await expect.poll(() => stack.records.countDocuments({ consumer_id: consumer.id })).toBe(1);
  });

  test("a failed or malformed answer deletes nothing", async () => {
    const consumer = stack.consumer();
    const record = stack.directory.addRecord(consumer.id, { day: 5000 });
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(5000));
    const others = [...stack.directory.records.values()].filter((other) => other !== record);
    const answers = [
      [500, {}],
      [200, {}],
      [200, '{"rate_limits": ['],
      [200, { rate_limits: [null] }],
      [200, { rate_limits: [...others, { ...record, to_date: undefined }] }],
    ];
    const sent = [];
    stack.intercept = (request) =>
      request.url === FEED_PATH ? answers[Math.min(sent.push(1), answers.length) - 1] : undefined;
    await expect
      .poll(async () => {
        expect(await stack.records.countDocuments({ consumer_id: consumer.id })).toBe(1);
        return sent.length;
      })
      .toBeGreaterThan(answers.length);
    expect(await limitsOf(consumer)()).toEqual(onBoth(5000));
  });

  test("a slow poll never undoes the fetch that follows a write", async () => {
    const consumer = stack.consumer();
    const { rate_limiting_id, ...terms } = stack.directory.addRecord(consumer.id, { day: 5000 });
    const held = [];
    stack.intercept = (request) => {
      if (request.url !== FEED_PATH) return undefined;
      // No later poll may repair what the slow one would break.
      if (held.length > 0) return [503, {}];
      const answer = JSON.stringify(stack.obp.answer(request)[1]);
      return new Promise((release) => held.push(() => release([200, answer])));
    };
    await expect.poll(() => held).toHaveLength(1);
    const path = `v6.0.0/management/consumers/${consumer.id}/consumer/rate-limits/${rate_limiting_id}`;
    await stack.userWith(["CanUpdateRateLimits"])(`PUT ${path}`, { ...terms, per_day_call_limit: "0" });
    held[0]();
    expect(await limitsOf(consumer)()).toEqual(onBoth(0));
    await anotherFetch();
    expect((await stack.records.findOne({ consumer_id: consumer.id })).per_day_call_limit).toBe(0);
  });

  test.each([
    ["the collection is dropped", () => stack.records.drop()],
    ["the database is dropped", () => stack.mongo.db().dropDatabase()],
    [
      "an older copy is restored",
      (consumer_id) =>
        stack.records.updateOne({ consumer_id }, { $set: { per_day_call_limit: 9, updated_at: new Date(0) } }),
    ],
  ])("a suspension stays in force when %s, and is mirrored again", async (_, accident) => {
    const consumer = stack.consumer();
    stack.directory.addRecord(consumer.id, { day: 0 });
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(0));
    const before = fetches();
    stack.intercept = (request) => (request.url === FEED_PATH ? [503, {}] : undefined);
    await expect.poll(fetches).toBeGreaterThan(before);
    await accident(consumer.id);

    // A local record that is written afterwards shows when both replicas have read the collection again.
    const witness = await stack.consumerWith({ day: 5000 });
    await expect.poll(limitsOf(witness), { timeout: 10_000 }).toEqual(onBoth(5000));
    expect(await limitsOf(consumer)()).toEqual(onBoth(0));
    stack.intercept = undefined;
    await expect
      .poll(() => stack.records.findOne({ consumer_id: consumer.id }))
      .toMatchObject({ per_day_call_limit: 0 });
  });

  test("more deletions than can be announced one by one still reach every replica", async () => {
    const consumer = stack.consumer();
    const owners = [consumer.id, ...Array.from({ length: 1100 }, (_, at) => `bulk-${at}`)];
    const records = owners.map((id) => stack.directory.addRecord(id, { day: 5000 }));
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(5000));
    for (const { rate_limiting_id } of records) stack.directory.records.delete(rate_limiting_id);
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(-1));
    expect(stack.events("audit").filter(({ after }) => after?.consumer_id === "bulk-7")).toMatchObject([{ by: "OBP" }]);
  });

  test("logs in again when its Direct Login token expires", async () => {
    const logins = () => stack.seen.filter(({ url }) => url === "/my/logins/direct").length;
    expect(logins()).toBe(2);
    stack.directory.tokens.clear();
    const consumer = stack.consumer();
    stack.directory.addRecord(consumer.id, { day: 5000 });
    await expect.poll(limitsOf(consumer)).toEqual(onBoth(5000));
    expect(logins()).toBeOneOf([3, 4]);
  });
});

test("the mirror works with OAuth2 client credentials, and renews its token before it expires", async () => {
  const clock = movableClock();
  const stack = await startStack({
    nodeOptions: clock.nodeOptions,
    prepare({ directory, obp }) {
      const { key, secret, scopes } = directory.addConsumer("sync app");
      scopes.push("CanReadCallLimits");
      const credential = { token_url: obp.url + TOKEN_PATH, client_id: key, client_secret: secret };
      return { "obp.sync.enabled": true, obp: { sync: { interval_seconds: 1, ...credential } } };
    },
  });
  const tokens = () => stack.seen.filter(({ url }) => url === TOKEN_PATH).length;
  const consumer = stack.consumer();
  stack.directory.addRecord(consumer.id, { day: 5000 });
  await expect.poll(async () => (await consumer.call()).limit).toBe(5000);
  expect(tokens()).toBe(1);
  await clock.set(stack, Date.now() + 290_000);
  await expect.poll(tokens).toBe(2);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test("an empty collection is not 'no limits': a replica is unready until a mirror succeeds, and says why", async () => {
  const stack = await startStack({ ready: false, prepare: (stack) => stack.syncSettings([]) });
  const needsRole = expect.stringContaining("grant the sync user the Role CanReadCallLimits");
  await expect.poll(() => stack.limiter.probe("/readyz")).toEqual({ status: 503, text: needsRole });
  stack.directory.users.get("sync").roles.push("CanReadCallLimits");
  await stack.limiter.ready();
  expect(stack.limiter.child.stdout).not.toContain(stack.baseSettings["obp.sync.password"]);
});

test("a wrong sync password is not tried over and over, which would lock the account", async () => {
  const stack = await startStack({
    ready: false,
    prepare: (stack) => ({ ...stack.syncSettings(), "obp.sync.password": "wrong" }),
  });
  await expect.poll(async () => (await stack.limiter.probe("/readyz")).text).toContain("status 401, OBP-20004");
  // Two of Envoy's health checks are longer than the mirror's interval.
  const checks = () => stack.envoy.stat("cluster.limiter.health_check.attempt");
  await expect.poll(checks).toBeGreaterThanOrEqual((await checks()) + 2);
  expect(stack.seen.filter(({ url }) => url === "/my/logins/direct")).toHaveLength(1);
});
