import { pino } from "pino";
import { expect, test } from "vitest";
import { Calendar } from "../../src/policy/calendar.js";
import { DAY, HOUR, MINUTE, MONTH, SECOND } from "../../src/policy/periods.js";
import { UsageHistory } from "../../src/replica/usage/usage-history.js";
import { UsageMeter } from "../../src/stores/usage/usage-meter.js";
import { UsageWriter } from "../../src/stores/usage/usage-writer.js";
import { callBy, refusedBy, served, usageOf } from "../harness/usage.js";

/** The usage of one replica on `store`, with a clock and a zone that the test sets. */
export function replicaOn(store, { at = "2027-01-10T10:00Z", zone = "UTC", maxWaiting } = {}) {
  const replica = { time: Date.parse(at), calendar: new Calendar(zone), keptSince: 0, logged: [] };
  const now = () => replica.time;
  const settings = { calendar: () => replica.calendar, keptSince: () => replica.keptSince };
  const nameOf = (id) => `name of ${id}`;
  const log = pino({}, { write: (line) => replica.logged.push(JSON.parse(line)) });
  const meter = new UsageMeter(settings.calendar, now, maxWaiting);
  const writer = new UsageWriter(meter, store, nameOf, log, now);
  const history = new UsageHistory(store, writer, settings, nameOf, now);
  // A reader waits only a moment for the latest calls, which on a busy machine is not enough.
  history.catchUp = () => writer.flushIfSmall().catch(() => undefined);
  return Object.assign(replica, {
    meter,
    writer,
    history,
    callAt(time, call = callBy("a"), verdict = served()) {
      replica.time = Date.parse(time);
      meter.count(call, verdict);
    },
    async rows(by, range = {}, consumerId = undefined) {
      const rows = [];
      for await (const slice of history.rows(await history.coverage(range), by, consumerId)) rows.push(...slice);
      return rows;
    },
    async served(by, range) {
      return (await replica.rows(by, range)).map(({ period, served }) => [period.name, served]);
    },
  });
}

/** What every store of usage must do. */
export function testHistoryOn(newStore) {
  test("there is a row for each Consumer, period and group, and one for calls with no Consumer", async () => {
    const replica = replicaOn(newStore());
    const full = usageOf(MINUTE, 5, 5);
    replica.callAt("2027-01-10T10:00Z", callBy("b"));
    replica.callAt("2027-01-10T10:01Z", callBy("a", { group: "payments", cost: 5 }));
    replica.callAt("2027-01-10T10:02Z", callBy("a", { cost: 2 }, { shadowTrip: refusedBy(full) }));
    await replica.writer.flush();
    replica.callAt("2027-01-10T10:03Z", callBy("a", { cost: 2 }), refusedBy(full));
    replica.callAt("2027-01-10T11:00Z", callBy(undefined), refusedBy(full, { limiter: "penalty" }));
    replica.callAt("2027-01-11T00:00Z", callBy("a"));
    expect(await replica.rows(MONTH)).toMatchObject([
      { consumerId: "", served: 0, cost: 0, refused: { "penalty/minute": 1 } },
      { consumerId: "a", group: "", served: 2, cost: 3, warned: 1, refused: { "consumer/minute": 1 } },
      { consumerId: "a", group: "payments", served: 1, cost: 5, warned: 0, consumerName: "name of a" },
      { consumerId: "b", served: 1, period: { name: "2027-01" } },
    ]);
    expect(await replica.rows(DAY, {}, "b")).toMatchObject([{ consumerId: "b", period: { name: "2027-01-10" } }]);
  });

  test("hours, days and months are those of the zone, and stay readable when it is changed", async () => {
    const replica = replicaOn(newStore(), { zone: "Asia/Kolkata" });
    for (const time of ["18:29", "18:30", "19:29", "19:30"]) replica.callAt(`2027-01-31T${time}Z`);
    const range = { from: "2027-01-31", to: "2027-02-01" };
    expect(await replica.served(HOUR, range)).toEqual([
      ["2027-01-31T23:00+05:30", 1],
      ["2027-02-01T00:00+05:30", 2],
      ["2027-02-01T01:00+05:30", 1],
    ]);
    expect(await replica.served(MONTH, { month: "2027-02" })).toEqual([["2027-02", 3]]);
    expect(await replica.served(DAY, { from: "2027-02-01T01:00", to: "2027-02-02" })).toEqual([["2027-02-01", 1]]);
    expect(await replica.served(DAY, { from: "2027-02-01", to: "2027-02-01T01:00" })).toEqual([["2027-02-01", 2]]);

    replica.calendar = new Calendar("UTC");
    replica.callAt("2027-02-01T03:00Z");
    await replica.writer.flush();
    replica.calendar = new Calendar("Asia/Karachi");
    expect(await replica.served(DAY, range)).toEqual([
      ["2027-01-31", 3],
      ["2027-02-01", 2],
    ]);
  });

  test("a series has every period that has begun, and the hour that summer time's end repeats is two", async () => {
    const replica = replicaOn(newStore(), { at: "2027-10-30T23:00Z", zone: "Europe/Berlin" });
    for (const time of ["00:30", "01:30", "01:31"]) replica.callAt(`2027-10-31T${time}Z`);
    const coverage = await replica.history.coverage({ from: "2027-10-31", to: "2027-10-31" });
    const series = await replica.history.series(coverage, HOUR, "a");
    expect(series.map(([{ name, incomplete }, { served }]) => [name, served, incomplete])).toEqual([
      ["2027-10-31T00:00+02:00", 0, true],
      ["2027-10-31T01:00+02:00", 0, false],
      ["2027-10-31T02:00+02:00", 1, false],
      ["2027-10-31T02:00+01:00", 2, false],
    ]);
  });

  test("a spell lasts while refusals come before the window has been open for a minute", async () => {
    const replica = replicaOn(newStore());
    const refuse = (time, shown, fields) =>
      replica.callAt(`2027-01-10T${time}Z`, callBy("a"), refusedBy(shown, fields));
    for (const time of ["10:00:00", "10:00:50", "10:05:00"]) {
      refuse(time, usageOf(SECOND, 2, 2), { group: "payments" });
      await replica.writer.flush();
    }
    for (const time of ["11:00:00", "15:00:00"])
      refuse(time, usageOf(DAY, 9, 9, 10 * HOUR.ms), { limiter: "group", group: "payments" });
    const { spells } = await replica.history.spells(await replica.history.coverage({}), "a");
    const at = (time) => Date.parse(`2027-01-10T${time}Z`);
    expect(spells).toMatchObject([
      { from: at("10:00:00"), to: at("10:00:50"), within: "", period: "second", limit: 2, calls: 2 },
      { from: at("10:05:00"), to: at("10:05:00"), calls: 1 },
      { from: at("11:00:00"), to: at("15:00:00"), limiter: "group", within: "payments", calls: 2 },
    ]);
  });

  test("what is past its retention is removed, and is said to be gone", async () => {
    const store = newStore();
    const replica = replicaOn(store);
    replica.callAt("2027-01-10T23:00Z", callBy("a"), refusedBy(usageOf(SECOND, 1, 1)));
    replica.callAt("2027-01-11T00:00Z");
    await replica.writer.flush();
    replica.keptSince = Date.parse("2027-01-11");
    await store.removeBefore(replica.keptSince);
    expect(await replica.served(DAY)).toEqual([["2027-01-11", 1]]);
    const coverage = await replica.history.coverage({});
    expect(coverage.gaps).toEqual([{ start: Date.parse("2027-01-01"), end: replica.keptSince, cause: "expired" }]);
    expect((await replica.history.spells(coverage, "a")).spells).toEqual([]);
  });

  test("calls that could not be counted, and a time with the mode off, are gaps", async () => {
    const replica = replicaOn(newStore(), { maxWaiting: 2 });
    for (const id of ["a", "b", "c", "c", "a"]) replica.callAt("2027-01-10T10:30Z", callBy(id));
    replica.time = Date.parse("2027-01-10T12:00Z");
    replica.writer.setPaused(true);
    replica.time += MINUTE.ms;
    replica.writer.setPaused(false);
    const range = { from: "2027-01-10T10:00" };
    expect((await replica.history.coverage(range)).gaps).toMatchObject([
      { cause: "lost", calls: 2 },
      { cause: "off", start: replica.time - MINUTE.ms, end: replica.time },
    ]);
    expect(await replica.rows(HOUR, range)).toMatchObject([{ served: 2, period: { incomplete: true } }, { served: 1 }]);
    expect(replica.meter.lost).toBe(2);
    expect(replica.logged).toMatchObject([{ event: "usage_lost", calls: 2 }]);
  });
}
