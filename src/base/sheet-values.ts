// Numbers and dates as spreadsheets print them. Where a cell can be read in two ways, the rest of its sheet decides.
import { readInstant } from "./instant.js";

/** The text in the form that programs write, or why it has none. */
export type Reading = { readonly text: string } | { readonly fault: string };

const GROUPED = /^([1-9]\d{0,2}([,.'’\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,]0+)?$/;
const PLAIN = /^([+-]?(?:0|[1-9]\d*))(?:[.,]0+)?$/;
const SCIENTIFIC = /^\d([.,]\d+)?e\+?\d+$/i;
const EITHER = /^[1-9]\d{0,2}[.,]000$/;

/** Reads the whole numbers of one sheet, whose cells are `all`. */
export function wholeNumberReader(all: Iterable<string>, delimiter: string): (cell: string) => Reading {
  // Where commas part the cells, a comma is not the decimal sign.
  const groupers = new Set(delimiter === "," ? [","] : []);
  for (const cell of all)
    if (cell.length > 5 && !/^\d+[.,]\d+$/.test(cell)) groupers.add(GROUPED.exec(cell)?.[2] ?? "");
  return (given) => {
    const cell = given.replace("\u2212", "-");
    const [, grouped, grouper = ""] = GROUPED.exec(cell) ?? [];
    if (EITHER.test(cell) && !groupers.has(grouper))
      return { fault: `which may be ${cell.slice(0, -4)} or ${cell.replace(grouper, "")}; write it with no separator` };
    const text = grouped?.replaceAll(grouper, "") ?? PLAIN.exec(cell)?.[1];
    if (text !== undefined) return { text };
    const number = SCIENTIFIC.test(cell) ? Number(cell.replace(",", ".")) : Number.NaN;
    return Number.isSafeInteger(number) ? { text: `${number}` } : { fault: "not a whole number" };
  };
}

const MONTHS = "january february march april may june july august september october november december".split(" ");
const TIME = /,?[T\s]+(\d{1,2})(:\d\d(?::\d\d)?)(?:\s*([AP])M)?$/i;
const YEAR_FIRST = /^(\d{4})([-/.])(\d{1,2})\2(\d{1,2})$/;
const YEAR_LAST = /^(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4})$/;
const DAY_THEN_NAME = /^(\d{1,2})(?:st|nd|rd|th)?[-\s.]+([a-z]{3,})[-\s.,]+(\d{4}|\d\d)$/i;
const NAME_THEN_DAY = /^([a-z]{3,})[\s.]+(\d{1,2})(?:st|nd|rd|th)?,?\s+(\d{4})$/i;

/** Reads the dates of one sheet, whose cells are `all`, into ISO 8601. */
export function dateReader(all: Iterable<string>): (cell: string) => Reading {
  const orders = new Set<"day" | "month">();
  for (const cell of all) {
    const [, first, , second] = YEAR_LAST.exec(cell.replace(TIME, "")) ?? [];
    if (Number(first) > 12) orders.add("day");
    else if (Number(second) > 12) orders.add("month");
  }
  const [order] = orders.size === 1 ? orders : [];

  return (cell) => {
    if (readInstant(cell) !== undefined) return { text: cell };
    const parts = partsOf(cell.replace(TIME, ""), order);
    if (parts === "ambiguous") return { fault: "which may have its day or its month first; write it as 2027-01-31" };
    const [, hour, rest, half] = TIME.exec(cell) ?? [];
    const hours = half ? (Number(hour) % 12) + (half.toUpperCase() === "P" ? 12 : 0) : hour;
    const text = `${parts.map(twoDigits).join("-")}${hour ? `T${twoDigits(hours)}${rest}` : ""}`;
    return readInstant(text) === undefined ? { fault: "not a date such as 2027-01-31" } : { text };
  };
}

type Part = string | number | undefined;

/** The year, the month and the day. None when it is no date. */
function partsOf(date: string, order: "day" | "month" | undefined): Part[] | "ambiguous" {
  const yearFirst = YEAR_FIRST.exec(date);
  if (yearFirst) return [yearFirst[1], yearFirst[3], yearFirst[4]];
  const dayThenName = DAY_THEN_NAME.exec(date);
  if (dayThenName) return [dayThenName[3]?.padStart(4, "20"), monthNamed(dayThenName[2]), dayThenName[1]];
  const nameThenDay = NAME_THEN_DAY.exec(date);
  if (nameThenDay) return [nameThenDay[3], monthNamed(nameThenDay[1]), nameThenDay[2]];

  const [, first, separator, second, year] = YEAR_LAST.exec(date) ?? [];
  if (year === undefined) return [];
  // No country writes the month first with dots.
  if (Number(first) > 12 || Number(first) === Number(second) || separator === ".") return [year, second, first];
  if (Number(second) > 12 || order === "month") return [year, first, second];
  return order === "day" ? [year, second, first] : "ambiguous";
}

function monthNamed(name = ""): number {
  return MONTHS.findIndex((month) => month.startsWith(name.toLowerCase())) + 1;
}

function twoDigits(part: Part): string {
  return `${part}`.padStart(2, "0");
}
