import { describe, expect, test } from "vitest";
import { iso } from "../../src/base/instant.js";
import { Calendar } from "../../src/policy/calendar.js";
import { HOUR, MINUTE, MONTH } from "../../src/policy/periods.js";
import { rangeOf } from "../../src/replica/usage/usage-range.js";
import { EmbeddedUsage } from "../../src/stores/usage/embedded-usage.js";
import { gapsIn, writtenUntil } from "../../src/stores/usage/gaps.js";
import { joinSpells } from "../../src/stores/usage/spells.js";
import { callBy } from "../harness/usage.js";
import { replicaOn, testHistoryOn } from "./usage-history.js";

describe("in memory", () => testHistoryOn(() => new EmbeddedUsage()));

test("a call whose Consumer is named late goes into that Consumer's row, in the hour that it was made", async () => {
  const replica = replicaOn(new EmbeddedUsage());
  const names = [];
  for (let calls = 0; calls < 3; calls++) {
    const late = new Promise((resolve) => names.push(resolve));
    replica.callAt("2027-01-10T10:59:59Z", callBy(undefined, {}, { caller: { kind: "unknown", late } }));
  }
  replica.callAt("2027-01-10T11:00:01Z");
  names[0]({ kind: "consumer", consumerId: "a" });
  names[1](undefined);
  await replica.writer.flush();
  await replica.writer.close();
  names[2]({ kind: "consumer", consumerId: "a" });
  expect((await replica.rows(HOUR)).map((row) => [row.consumerId, row.period.name, row.served])).toEqual([
    ["", "2027-01-10T10:00Z", 2],
    ["a", "2027-01-10T10:00Z", 1],
    ["a", "2027-01-10T11:00Z", 1],
  ]);
});

test("a stop waits for a store that is down, and says what it could not write", async () => {
  const store = new EmbeddedUsage();
  let failures = 2;
  store.add = (...batch) =>
    failures-- > 0 ? Promise.reject(new Error("down")) : EmbeddedUsage.prototype.add.apply(store, batch);
  const patient = replicaOn(store);
  patient.callAt("2027-01-10T10:00Z");
  await patient.writer.close();
  expect(await patient.served(MONTH)).toEqual([["2027-01", 1]]);
  expect(await store.writers()).toMatchObject([{ stopped: true }]);

  failures = 1000;
  const hurried = replicaOn(store);
  hurried.callAt("2027-01-10T10:00Z");
  await hurried.writer.close(10);
  expect(hurried.logged).toMatchObject([{ event: "outage_began" }, { event: "usage_lost", calls: 1 }]);
});

describe("gaps", () => {
  const span = (start, end) => ({ start: start * MINUTE.ms, end: end * MINUTE.ms });
  const writer = (from, to, fields) => ({
    startedAt: from * MINUTE.ms,
    writtenUntil: to * MINUTE.ms,
    ...{ stopped: true, outages: [], pauses: [], losses: [], erased: [], ...fields },
  });
  const running = (from, fields) => writer(from, 99.5, { stopped: false, ...fields });
  const gaps = (...writers) => gapsIn(span(0, 200), writers, 100 * MINUTE.ms);

  test("a rollout leaves none, and a time with no replica is one", () => {
    expect(gaps(writer(0, 50), running(49))).toEqual([]);
    expect(gaps(writer(10, 50), running(60))).toEqual([
      { ...span(0, 10), cause: "unrecorded" },
      { ...span(50, 60), cause: "unrecorded" },
    ]);
    expect(writtenUntil([writer(0, 50), running(49)], 100 * MINUTE.ms)).toBe(99.5 * MINUTE.ms);
  });

  test("a crash leaves a minute, or as long as the others could not write either", () => {
    const crashed = writer(0, 50, { stopped: false });
    expect(gaps(crashed, running(0))).toEqual([{ ...span(50, 51), cause: "unwritten" }]);
    const outages = [span(10, 20), span(50, 70), span(80, 90)];
    expect(gaps(crashed, running(0, { outages }))).toEqual([{ ...span(50, 70), cause: "unwritten" }]);
  });
});

test("the replicas' parts of a spell are joined, even when older spells are left out", async () => {
  const part = (from, until, limit = 1) => ({ from, to: until - 1, until, limit, calls: 1 });
  const parts = [part(90, 100), part(85, 95, 2), part(80, 92), part(10, 20)];
  expect(await joinSpells(parts, 1)).toMatchObject({ spells: [{ from: 80, to: 99, calls: 2 }], hasMore: true });
  expect((await joinSpells(parts, 9)).spells.map(({ from }) => from)).toEqual([10, 80, 85]);
});

describe("a range", () => {
  const range = (request) =>
    Object.values(rangeOf(request, new Calendar("America/St_Johns"), Date.parse("2027-03-20T12:00Z")))
      .map((time) => iso(time).slice(0, 16))
      .join(" ");

  test.each([
    [{}, "2027-03-01T03:30 2027-04-01T02:30"],
    [{ month: " 2026-12 " }, "2026-12-01T03:30 2027-01-01T03:30"],
    [{ from: "2027-01-05", to: "2027-01-05" }, "2027-01-05T03:30 2027-01-06T03:30"],
    [{ from: "2027-01-05 10:15", to: "2027-01-05T12:00" }, "2027-01-05T13:30 2027-01-05T15:30"],
    [{ from: "2027-01-05T10:00Z", to: "2027-01-05T12:00+01:00" }, "2027-01-05T09:30 2027-01-05T11:30"],
    [{ from: "2027-03-20" }, "2027-03-20T02:30 2027-03-20T12:30"],
  ])("%j is %s UTC", (request, expected) => expect(range(request)).toBe(expected));

  test.each([
    [{ month: "2027-13" }, "is not a month"],
    [{ month: "2027-01", from: "2027-01-01" }, "not both"],
    [{ to: "2027-01-01" }, "start from"],
    [{ from: "01/02/2027" }, "is not a time"],
    [{ from: "2027-01-02", to: "2027-01-01" }, "is not after"],
    [{ from: "2030-01-01" }, "in the future"],
  ])("%j is refused", (request, message) => expect(() => range(request)).toThrow(message));
});
