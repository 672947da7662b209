import { expect, test } from "vitest";
import { NO_LIMITS } from "../../src/policy/periods.js";
import { effectOf } from "../../src/replica/effects.js";
import { localRecord } from "../../src/stores/records/stored-record.js";

const RULES = { defaults: { ...NO_LIMITS, hour: 1000, day: 5000 }, granularity: "hour" };
const year = (number) => Date.UTC(number, 0);
const record = (id, from, to, limits) =>
  localRecord({ id, consumerId: "c", from: year(from), to: year(to) - 1 }, limits);
const effect = (had, change, overrides = []) => effectOf({ consumerId: "c", had, changes: [change], overrides }, RULES);
const obps = record("obp", 2020, 2090, { second: 10 });

test("a 0 beside another record changes nothing until that one ends, and the note names what would", () => {
  expect(effect([obps], { after: record("new", 2020, 2100, { second: 0 }) })).toMatchObject({
    changesLimits: false,
    notes: [expect.stringMatching(/changes none of c's limits until 2090-01-01.*`limits set c`.*`limits suspend c`/)],
  });
  expect(effect([obps], { after: record("new", 2020, 2090, { second: 0, day: 5 }) })).toMatchObject({
    changesLimits: true,
    notes: [expect.stringContaining("0 per second blocks nothing")],
  });
});

test("a record that is still to come is shown on its own dates, with the defaults that it lifts", () => {
  expect(effect([], { after: record("new", 2080, 2081, { minute: 5 }) })).toMatchObject({
    at: year(2080),
    before: RULES.defaults,
    after: { ...NO_LIMITS, minute: 5 },
    notes: ["this leaves c with no limit per hour or day from 2080-01-01T00:00:00.000Z"],
  });
});

test("a later end is shown where it matters, and a record whose dates are past says so", () => {
  const longer = effect([obps], { before: obps, after: { ...obps, to: year(2095) } });
  expect(longer).toMatchObject({ at: year(2090), changesLimits: true, after: { second: 10 } });
  expect(effect([], { after: record("new", 2020, 2021, { day: 1 }) }).notes).toEqual([
    expect.stringContaining("dates are past"),
  ]);
});

test("an override that hides the change is named", () => {
  const override = { id: "o", consumerId: "c", from: 0, until: year(2085), limits: { second: 1 }, createdAt: 0 };
  expect(effect([obps], { after: record("new", 2020, 2090, { second: 5 }) }, [override])).toMatchObject({
    changesLimits: false,
    after: { second: 1 },
    notes: [expect.stringMatching(/override per second until 2085.*`limits restore c --id o`/)],
  });
});
