import { expect, test } from "vitest";
import { Calendar } from "../../src/policy/calendar.js";
import { DAY, HOUR, MONTH, WEEK } from "../../src/policy/periods.js";

test.each([
  ["UTC", MONTH, "2028-02-29T23:59:59Z", "2028-02-01T00:00Z", "2028-03-01T00:00Z"],
  ["UTC", WEEK, "2027-01-03T12:00Z", "2026-12-28T00:00Z", "2027-01-04T00:00Z"],
  ["Asia/Kathmandu", HOUR, "2027-01-01T00:00Z", "2026-12-31T23:15Z", "2027-01-01T00:15Z"],
  ["America/St_Johns", DAY, "2027-01-01T00:00Z", "2026-12-31T03:30Z", "2027-01-01T03:30Z"],
  // The hour from 02:00 comes twice.
  ["Europe/Berlin", HOUR, "2027-10-31T00:30Z", "2027-10-31T00:00Z", "2027-10-31T01:00Z"],
  // This day has no midnight.
  ["America/Havana", DAY, "2027-03-14T12:00Z", "2027-03-14T05:00Z", "2027-03-15T04:00Z"],
])("in %s, the period %j that holds %s", (zone, period, at, start, end) => {
  expect(new Calendar(zone).spanOf(period, Date.parse(at))).toEqual({ start: Date.parse(start), end: Date.parse(end) });
});
