import { expect, test } from "vitest";
import { readInstant } from "../../src/base/instant.js";
import { activeLimits } from "../../src/policy/active-limits.js";
import { limitsFrom } from "../../src/policy/periods.js";
import { documentOf, readRecord } from "../../src/stores/records/stored-record.js";

const document = {
  rate_limiting_id: "r",
  consumer_id: "c",
  from_date: "2027-01-01",
  to_date: "2027-02-01",
  per_hour_call_limit: 5,
};

test.each([
  "2027-03-04T05:00:00Z",
  "2027-03-04t05:00:00.000z",
  "2027-03-04 05:00",
  " 2027-03-04 05:00:00 UTC ",
  "2027-03-04T07:30:00+02:30",
  "2027-03-04T00:00:00-0500",
  "2027-03-04 06:00:00+01",
])("%j is five o'clock UTC", (text) => expect(readInstant(text)).toBe(Date.UTC(2027, 2, 4, 5)));

test.each(["2027-02-30", "2027-13-01", "03/04/2027", "2027-03-04T25:00", "", 1_800_000_000, new Date(Number.NaN)])(
  "%j is no date",
  (value) => expect(readInstant(value)).toBeUndefined(),
);

test("a record reads the same after it is written, with absent and negative limits as none", () => {
  const record = readRecord({ ...document, per_day_call_limit: "-7", source: "OBP" });
  expect(record).toMatchObject({ source: "obp", limits: { second: -1, hour: 5, day: -1 } });
  expect(readRecord(documentOf(record))).toEqual(record);
});

test.each([
  [{ per_hour_call_limit: 1.5 }, 'per_hour_call_limit is "1.5", not a whole number'],
  [{ per_hour_call_limit: "1.000" }, 'per_hour_call_limit is "1.000"'],
  [{ per_hour_call_limit: "" }, 'per_hour_call_limit is ""'],
  [{ per_hour_call_limit: [5] }, "per_hour_call_limit is [5]"],
  [{ per_hour_call_limit: undefined, per_hour_limit: 5 }, "it has none of per_second_call_limit"],
  [{ consumer_id: { $ne: "" } }, "consumer_id is missing, or is not text"],
  [{ to_date: null }, "to_date is missing"],
])("%j makes a record unreadable", (change, reason) =>
  expect(readRecord({ ...document, ...change }).message).toContain(reason),
);

test("active limits list every active record, even one that adds nothing, and say when they next change", () => {
  const rules = { defaults: limitsFrom(() => 9), granularity: "hour" };
  const records = [
    readRecord(document),
    readRecord({ ...document, rate_limiting_id: "none", per_hour_call_limit: -1 }),
    readRecord({ ...document, rate_limiting_id: "later", from_date: "2027-01-20T10:30" }),
  ];
  expect(activeLimits({ records, overrides: [] }, Date.UTC(2027, 0, 10), rules)).toEqual({
    overrides: [],
    limits: { ...limitsFrom(() => -1), hour: 5 },
    ids: ["r", "none"],
    until: Date.UTC(2027, 0, 20, 10),
  });
  expect(activeLimits({ records, overrides: [] }, Date.UTC(2028, 0), rules)).toEqual({
    limits: rules.defaults,
    ids: [],
    overrides: [],
    until: Infinity,
  });
});
