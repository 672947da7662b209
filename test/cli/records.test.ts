import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { DAY, HOUR } from "../../src/policy/periods.js";
import { times } from "../harness/http.js";
import { askOperator } from "../harness/operator.js";
import { recordDocument } from "../harness/stack.js";
import { startStack, useStack } from "../harness/use-stack.js";

const NONE = { second: -1, minute: -1, hour: -1, day: -1, week: -1, month: -1 };

describe("records, limits and counters", () => {
  const stack = useStack({
    replicas: 2,
    settings: { rate_limiting_per_minute: 50, rate_limiting_per_day: 9000 },
    prepare: (stack) => stack.syncSettings(),
  });
  const cli = (...args) => stack.limiter.cli(...args);
  const json = (...args) => stack.limiter.json(...args);
  const ask = (method, body) => askOperator(stack.limiter, method, body);
  const onBoth = (consumer, limit) =>
    expect
      .poll(async () => (await times(2, () => consumer.call())).map((answer) => answer.limit), { timeout: 1000 })
      .toEqual([limit, limit]);
  const audited = (id) => stack.events("audit").filter((line) => line.id === id);
  const fileWith = (content) => {
    const file = join(stack.folder, "records.yaml");
    writeFileSync(file, typeof content === "string" ? content : stringify(content));
    return file;
  };

  test("add, update and remove print the limits before and after, reach every replica, and are audited once", async () => {
    const consumer = stack.consumer();
    const added = await cli(
      "records",
      "add",
      consumer.id,
      "--id",
      "spring",
      "--per-minute",
      "600",
      "--reason",
      "campaign",
    );
    expect(added.stdout).toMatch(/before +- +50 +- +9000 +- +-\n +after +- +600 +- +- +- +-\n/);
    expect(added.stderr).toContain(`leaves ${consumer.id} with no limit per day`);
    await onBoth(consumer, 600);
    await stack.records.updateOne({ rate_limiting_id: "spring" }, { $set: { ticket: "another system's field" } });

    const updated = await json("records", "update", "spring", "--per-second", "500", "--to", "2099-01-01");
    expect(updated.consumers).toEqual([
      { consumer_id: consumer.id, before: { ...NONE, minute: 600 }, after: { ...NONE, second: 500, minute: 600 } },
    ]);
    await onBoth(consumer, 500);
    expect(await stack.records.findOne({ rate_limiting_id: "spring" })).toMatchObject({
      ticket: expect.any(String),
      to_date: new Date("2099-01-01T23:59:59.999Z"),
    });
    expect((await cli("records", "list", consumer.id)).stdout).toMatch(
      /spring .* local .* 2099-01-01T23:59:59Z +500 +600 +-/,
    );

    expect(await json("records", "remove", "spring")).toMatchObject({ removed: 1 });
    await onBoth(consumer, 50);
    expect(audited("spring")).toMatchObject([
      {
        what: "record",
        by: "an operator on loopback",
        why: "campaign",
        before: null,
        after: { per_minute_call_limit: 600 },
      },
      { before: { per_second_call_limit: -1 }, after: { per_second_call_limit: 500 } },
      { before: { per_second_call_limit: 500 }, after: null },
    ]);
  });

  test("a dry run changes nothing", async () => {
    const { id } = stack.consumer();
    const { stdout } = await cli("records", "add", id, "--id", "dry", "--per-hour", "1", "--dry-run");
    expect(stdout).toMatch(/^Dry run, nothing is written. Records: 1 added\n[\s\S]*after +- +- +1 /);
    expect(await stack.records.countDocuments({ consumer_id: id })).toBe(0);
    expect(audited("dry")).toEqual([]);
  });

  test("a direct write to MongoDB is audited once too", async () => {
    const consumer = stack.consumer();
    await stack.records.insertOne(recordDocument(consumer.id, { second: 700 }, { rate_limiting_id: "direct" }));
    await expect
      .poll(async () => (await times(2, () => consumer.call())).map(({ limit }) => limit))
      .toEqual([700, 700]);
    await expect.poll(() => audited("direct")).toMatchObject([{ by: "a direct write to MongoDB", before: null }]);
  });

  test("an OBP-owned record is refused, with the endpoint to use", async () => {
    const consumer = stack.consumer();
    const { rate_limiting_id: id } = stack.directory.addRecord(consumer.id, { second: 800 });
    await expect.poll(() => stack.records.countDocuments({ rate_limiting_id: id })).toBe(1);
    const endpoint = `/obp/v6.0.0/management/consumers/${consumer.id}/consumer/rate-limits/${id}`;
    const file = fileWith([
      {
        rate_limiting_id: id,
        consumer_id: consumer.id,
        from_date: "2020-01-01",
        to_date: "2100-01-01",
        per_day_call_limit: 1,
      },
    ]);
    for (const [method, ...args] of [
      ["PUT", "update", id, "--per-day", "1"],
      ["DELETE", "remove", id],
      ["PUT", "import", file],
    ]) {
      expect(await cli("records", ...args)).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(`${method} ${endpoint}`),
      });
    }
    await onBoth(consumer, 800);
  });

  test.each([
    [["records", "remove", "no-such"], 5, "there is no record no-such"],
    [["records", "list", "Mispelt App"], 5, "no record, counter or name"],
    [["records", "add", "Mispelt App", "--per-day", "1"], 5, "pass --force"],
    [["records", "add", "c"], 1, "give a limit for at least one period"],
    [["records", "add", "c", "--per-day", "1,000"], 2, "Give a whole number"],
    [["records", "add", "c", "--per-day", "1", "--to", "01/02/2030"], 1, '"01/02/2030" is not a time'],
    [["records", "add", "c", "--force", "--per-day", "1", "--to", "2020-01-01"], 1, "before it starts"],
    [["limits", "raise", "Mispelt App", "--per-day", "1", "--for", "1h"], 5, "no record, counter or name"],
    [["limits", "raise", "c", "--per-day", "1", "--for", "4"], 2, "Give a duration"],
  ])("%j exits with %i", async (args, code, cause) => {
    expect(await cli(...args)).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(cause) });
  });

  test("an import is checked whole before anything is written", async () => {
    const good = { consumer_id: "whole", from_date: "2020-01-01", to_date: "2100-01-01", per_day_call_limit: 1 };
    const file = fileWith({
      records: [
        good,
        { ...good, per_minute_limit: 5 },
        { ...good, to_date: "31/12/2030" },
        good,
        { ...good, per_day_call_limit: null },
        { ...good, consumer_id: "Mispelt App" },
      ],
    });
    const { code, stderr } = await cli("records", "import", file);
    expect({ code, lines: stderr.replaceAll(file, "FILE").trimEnd().split("\n") }).toEqual({
      code: 1,
      lines: [
        "FILE: record 2 (whole): per_minute_limit is not a field of a record; did you mean per_minute_call_limit?",
        'FILE: record 3 (whole): to_date is "31/12/2030", not a date such as 2027-01-31T00:00:00Z',
        "FILE: record 4 (whole): it repeats record 1; give each a rate_limiting_id of its own",
        "FILE: record 5 (whole): per_day_call_limit is empty; for no limit, write -1 or leave it out",
        expect.stringMatching(/^record 1 \(whole\): no record, counter or name .* pass --force$/),
        expect.stringMatching(/^record 6 \(Mispelt App\): no record, counter or name/),
      ],
    });
    expect(await stack.records.countDocuments({ consumer_id: "whole" })).toBe(0);
  });

  test("importing twice, or importing an export in any format, changes nothing", async () => {
    const typed =
      '\ufeff- Consumer_ID: 007\r\n  from_date: 2020-01-01\r\n  to_date: "2100-01-01 00:00"\r\n  per_day_call_limit: "5"\r\n';
    expect(await json("records", "import", fileWith(typed), "--force")).toMatchObject({
      added: 1,
      consumers: [{ consumer_id: "007", after: { day: 5 } }],
    });
    expect(await json("records", "import", fileWith(typed.replace('"5"', "6")))).toMatchObject({
      added: 0,
      updated: 1,
    });
    // As an earlier release stored it, with an end on the hour.
    await stack.records.insertOne(recordDocument("007", { week: 9 }, { consumer_name: "=1+1; '@x" }));
    await expect.poll(async () => (await ask("ListRecords", { consumer: "007" })).total, { timeout: 10_000 }).toBe(2);
    const stored = await stack.records.find().toArray();
    expect(await json("records", "import", fileWith(typed.replace('"5"', "6")))).toMatchObject({
      added: 0,
      updated: 0,
      unchanged: 1,
    });
    for (const options of [[], ["--all", "--json"], ["--all", "--csv"]]) {
      const exported = fileWith((await cli("records", "export", ...options)).stdout);
      const unchanged = stored.filter(({ source }) => options.length > 0 || source !== "obp").length;
      expect(await json("records", "import", exported)).toMatchObject({ added: 0, updated: 0, unchanged });
    }
    expect(await stack.records.find().toArray()).toEqual(stored);
    const longer = await json("records", "import", fileWith(typed.replace("2100", "2101")), "--dry-run");
    expect(longer.notes).toEqual([expect.stringContaining("of an earlier import, stays and adds")]);
  });

  test("a sheet may name Consumers, and gives the same records as their ids do", async () => {
    const consumer = stack.consumer("Café Pay");
    await consumer.call();
    const sheet = (who) =>
      fileWith(`Consumer;From;To;Per day;API name\r\n${who};01.01.2020;31.12.2090;1.500;getBanks\r\n`);
    expect(await json("records", "import", sheet("café pay"))).toMatchObject({
      added: 1,
      records: [{ consumer_id: consumer.id, to_date: "2090-12-31T23:59:59.999Z", per_day_call_limit: 1500 }],
      notes: [
        expect.stringMatching(/^row 2: a record applies to every endpoint/),
        expect.stringContaining("no limit per minute"),
      ],
    });
    expect(await json("records", "import", sheet(consumer.id))).toMatchObject({ added: 0, unchanged: 1 });
  });

  test("records that meet at midnight never add up, and the active one is listed first", async () => {
    const { id: consumer } = stack.consumer();
    const add = (from_date, to_date, day) => ask("AddRecord", { consumer, from_date, to_date, limits: { day } });
    await add("2020-01-01", "2020-12-31", 1);
    await add("2040-01-11", "2040-01-12T00:00", 3);
    expect((await add("2040-01-12", "2040-01-20", 4)).consumers).toMatchObject([
      { at: "2040-01-12T00:00:00.000Z", after: { day: 4 } },
    ]);
    await add("2021-01-01", "2040-01-10", 2);
    const dayAt = async (at) => (await ask("GetLimits", { consumer, at })).limits.day;
    expect(await Promise.all(["10-23", "11-00", "11-23", "12-00"].map((hour) => dayAt(`2040-01-${hour}`)))).toEqual([
      2, 3, 3, 4,
    ]);
    const { records } = await ask("ListRecords", { consumer, active_first: true });
    expect(records.map((record) => record.per_day_call_limit)).toEqual([2, 3, 4, 1]);

    expect(
      await ask("UpdateRecord", { rate_limiting_id: records[0].rate_limiting_id, limits: { day: 2 } }),
    ).toMatchObject({ updated: 0, unchanged: 1 });
    expect(await cli("records", "add", consumer, "--per-day", "0", "--dry-run")).toMatchObject({
      stdout: expect.stringContaining("1 added, with no effect on the active limits"),
      stderr: expect.stringContaining(`limits suspend ${consumer}`),
    });
  });

  test("limits show takes a name or an id, and an hour", async () => {
    const consumer = stack.consumer("Budget App");
    await times(3, () => consumer.call());
    await json("records", "add", "budget app", "--per-week", "70", "--from", "2040-01-01T10:30", "--to", "2040-01-02");
    const now = await json("limits", "show", "Budget App");
    expect(now).toMatchObject({ consumer_id: consumer.id, limits: { minute: 50, week: -1 }, records: [] });
    expect(now.counters[3]).toMatchObject({ period: "day", count: 3, limit: 9000 });
    expect(await json("limits", "show", consumer.id, "--at", "2040-01-01-10")).toMatchObject({
      limits: { ...NONE, week: 70 },
      records: [{ source: "local" }],
    });

    await stack.consumer("Budget App").call();
    expect(await cli("limits", "show", "Budget App")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("several Consumers are named"),
    });
  });

  test("limits raise makes N the limit and leaves the other periods, on defaults and on records", async () => {
    const consumer = stack.consumer();
    const raise = (limit, span) => json("limits", "raise", consumer.id, "--per-minute", limit, "--for", span);
    const limitsIn = async (ms) =>
      (await json("limits", "show", consumer.id, "--at", new Date(Date.now() + ms).toISOString())).limits;
    expect((await raise("200", "4h")).consumers[0].after).toEqual({ ...NONE, minute: 200, day: 9000 });
    await onBoth(consumer, 200);

    // This one outlasts the first, so it adds to it at first, and replaces the defaults later.
    expect(await raise("500", "2d")).toMatchObject({ added: 2 });
    for (const later of [0, 3 * HOUR.ms, DAY.ms])
      expect(await limitsIn(later)).toEqual({ ...NONE, minute: 500, day: 9000 });
    expect(await limitsIn(2 * DAY.ms + 2 * HOUR.ms)).toEqual({ ...NONE, minute: 50, day: 9000 });
    expect(await raise("500", "1h")).toMatchObject({ added: 0 });
    await expect(raise("100", "1h")).rejects.toThrow("records grant 500 per minute");
  });

  test("counters reset starts a Consumer's windows afresh", async () => {
    const consumer = stack.consumer();
    expect((await cli("counters", "reset", consumer.id)).code).toBe(5);
    await times(3, () => consumer.call());
    await json("counters", "reset", consumer.id, "--dry-run");
    expect((await consumer.call()).remaining).toBe(46);
    await json("counters", "reset", consumer.id, "--reason", "our outage");
    expect((await consumer.call()).remaining).toBe(49);
    expect(audited(consumer.id)).toMatchObject([{ what: "counters", why: "our outage", before: { month: 4 } }]);
  });
});

test("without MongoDB a local record is refused, since it would be lost, and an override holds in memory", async () => {
  const stack = await startStack({ args: ["--embedded"], settings: { "mongodb.url": undefined } });
  // It takes a restart, so the records are still embedded.
  await stack.configure({ "mongodb.url": "mongodb://127.0.0.1:1/later" });
  expect(await stack.limiter.cli("records", "add", "c", "--per-day", "1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("would be lost"),
  });
  const consumer = stack.consumer();
  const { notes } = await askOperator(stack.limiter, "SuspendConsumer", { consumer: consumer.id });
  expect(notes.at(-1)).toContain("end with its process");
  expect((await consumer.call()).status).toBe(429);
});

test("an import that MongoDB stops half way says so, and what it did write is audited", async () => {
  const stack = await startStack();
  await expect.poll(() => stack.records.indexExists("consumer_id_1")).toBe(true);
  await stack.mongo.db().command({ collMod: "rate_limits", validator: { consumer_id: { $ne: "second" } } });
  const file = join(stack.folder, "records.json");
  writeFileSync(file, JSON.stringify(["first", "second"].map((id) => recordDocument(id, { day: 0 }))));
  expect(await stack.limiter.cli("records", "import", file, "--force")).toMatchObject({
    code: 6,
    stderr: expect.stringContaining("may have been written"),
  });
  expect(stack.events("audit")).toMatchObject([{ by: "an operator on loopback", after: { consumer_id: "first" } }]);
});

test("with the mirror off, the records that it left behind can be removed", async () => {
  const stack = await startStack({
    prepare: async ({ records }) =>
      void (await records.insertOne(recordDocument("c", { day: 0 }, { rate_limiting_id: "left", source: "obp" }))),
  });
  expect(await stack.limiter.json("records", "remove", "left")).toMatchObject({
    consumers: [{ before: { day: 0 }, after: { day: -1 } }],
  });
});
