// Records and overrides as the rows of a spreadsheet.
import { CsvError, parse } from "csv-parse/sync";
import { csvHeader, csvRows } from "../../base/csv.js";
import { InputError, suggestion } from "../../base/problems.js";
import { dateReader, type Reading, wholeNumberReader } from "../../base/sheet-values.js";
import { PERIODS, UNLIMITED } from "../../policy/periods.js";
import { MAX_IMPORTED, RECORD_FIELDS, type RecordImport } from "./record-import.js";
import { type Document, LIMIT_FIELDS, limitField } from "./stored-record.js";

/** Only a sheet that has overrides has these. A row's `kind` is `record` unless it says otherwise. */
const OVERRIDE_COLUMNS = ["kind", "group", "reason", "created_by"];
const DATE_FIELDS = ["from_date", "to_date", "created_at", "updated_at"];
const IGNORED = "ignored";

/** What else people head a column with. Case, spaces and punctuation do not count. */
const OTHER_HEADINGS: Readonly<Record<string, string>> = {
  rate_limiting_id: "id, record id",
  consumer_id: "consumer, partner, app, application, client",
  consumer_name: "name, app name, partner name, application name",
  from_date: "from, start, start date, valid from",
  to_date: "to, end, end date, until, valid to, valid until",
  [IGNORED]: "note, notes, comment, comments, description, remarks, is active",
  ...Object.fromEntries(
    PERIODS.map((period) => {
      const { name } = period;
      const adverb = name === "day" ? "daily" : `${name}ly`;
      const spellings = [name, `per ${name}`, adverb].flatMap((when) => [when, `${when} limit`, `${when} calls`]);
      const counted = ["calls", "limit", "requests"].flatMap((what) => [`${what} ${name}`, `${what} per ${name}`]);
      return [limitField(period), [...spellings, ...counted].join()];
    }),
  ),
};

const FIELD_HEADED = new Map([
  ...[...RECORD_FIELDS, ...OVERRIDE_COLUMNS].map((field) => [lettersOf(field), field] as const),
  ...Object.entries(OTHER_HEADINGS).flatMap(([field, headings]) =>
    headings.split(",").map((heading) => [lettersOf(heading), field] as const),
  ),
]);

/** A title and notes may come before the header. */
const ROWS_SEARCHED = 20;
const PARSING = { relax_column_count: true, relax_quotes: true, record_delimiter: ["\r\n", "\n", "\r"] };
/** What an empty cell means in a record. */
const NO_DATES = { from_date: "2000-01-01T00:00:00.000Z", to_date: "2100-01-01T00:00:00.000Z" };

/** Adds the rows to `imported`. False when the text is not meant as a sheet. */
export function readSheet(file: string, text: string, imported: RecordImport): boolean {
  const refuse = (...messages: string[]): InputError =>
    new InputError(messages.map((message) => ({ where: file, message })));
  const header = findHeader(text);
  if (header === undefined) {
    if (/\.[ct]sv$/i.test(file)) throw refuse("no row is a header with a column consumer_id, and one for a limit");
    return false;
  }
  const { delimiter, at, headings } = header;
  const fields = headings.map(fieldOf);
  const faults = faultsInHeader(headings, fields);
  if (faults.length > 0) throw refuse(...faults);

  let rows: string[][];
  try {
    rows = parse(text, { ...PARSING, delimiter, from: at + 2 });
  } catch (error) {
    throw error instanceof CsvError ? refuse(`not valid CSV: ${error.message}`) : error;
  }
  if (rows.length > MAX_IMPORTED) throw refuse(`an import has at most ${MAX_IMPORTED} records`);

  const readers = readersFor(fields, rows, delimiter);
  for (const [index, row] of rows.entries()) {
    const place = `row ${at + index + 2}`;
    const document: Record<string, string> = {};
    const faults: string[] = [];
    for (const [column, given] of row.entries()) {
      const [cell, field] = [textOf(given), fields[column]];
      if (cell === "" || field === IGNORED) continue;
      const reading = readers[column]?.(cell) ?? { text: cell };
      if (field === undefined) faults.push(`${quoted(cell)} is in a column with no heading`);
      else if ("fault" in reading) faults.push(`${headings[column]} is ${quoted(cell)}, ${reading.fault}`);
      else document[field] = reading.text;
    }
    if (faults.length === 0 && Object.keys(document).length === 0) continue;
    // As an unquoted 1,000 would give.
    if (faults.length === 0 && row.length > fields.length)
      faults.push(`it has ${row.length} cells, and the header ${fields.length}`);
    for (const fault of faults) imported.refuse(place, document, fault);
    if (faults.length === 0) addRow(document, place, imported);
  }
  return true;
}

/** With every column that a record has, so that importing it changes nothing. */
export function sheetOf(records: readonly Document[], overrides: readonly Document[]): string {
  const fields = overrides.length === 0 ? RECORD_FIELDS : [...RECORD_FIELDS, ...OVERRIDE_COLUMNS];
  const rows = [
    ...records.map((record) => fields.map((field) => (record[field] === UNLIMITED ? undefined : record[field]))),
    ...overrides.map((override) => fields.map((field) => override[field === "rate_limiting_id" ? "id" : field])),
  ];
  return csvHeader(fields) + csvRows(rows.map((row) => row.map(cellOf)));
}

function addRow(row: Record<string, string>, place: string, imported: RecordImport): void {
  const { kind = "record", reason: _, ...record } = row;
  if (Object.keys(row).every((field) => field.startsWith("consumer_"))) {
    // Far more often a footer or an unfinished row than a Consumer that is to have no limit, for ever.
    imported.refuse(place, row, "it has no limit and no date; for no limit at all, write -1 in one column");
  } else if (kind.toLowerCase() === "record") {
    for (const field of LIMIT_FIELDS) record[field] ??= `${UNLIMITED}`;
    imported.addRecord({ ...NO_DATES, ...record }, place);
  } else {
    const { rate_limiting_id: id, ...override } = row;
    imported.addOverride({ id, from_date: NO_DATES.from_date, ...override }, place);
  }
}

function findHeader(text: string): { delimiter: string; at: number; headings: string[] } | undefined {
  if (/^\s*[[{]/.test(text)) return undefined;
  const start = text.slice(0, 64 * 1024);
  for (const delimiter of [",", ";", "\t", "|"]) {
    const rows: string[][] = parse(start, { ...PARSING, delimiter, to: ROWS_SEARCHED, skip_records_with_error: true });
    const at = rows.findIndex((row) => {
      const fields = row.flatMap((heading) => fieldOf(heading) ?? []);
      return fields.length > 1 && fields.some((field) => field.startsWith("consumer_"));
    });
    if (at >= 0) return { delimiter, at, headings: rows[at]?.map(textOf) ?? [] };
  }
  return undefined;
}

function faultsInHeader(headings: readonly string[], fields: readonly (string | undefined)[]): string[] {
  const faults = headings.flatMap((heading, column) => {
    const field = fields[column];
    if (heading === "" || field === IGNORED) return [];
    // A misspelt limit would be no limit.
    if (field === undefined)
      return `${quoted(heading)} is not a column of a record${suggestion(heading, RECORD_FIELDS) || "; remove it, or head it Notes"}`;
    const first = fields.indexOf(field);
    return first < column
      ? `the columns ${quoted(headings[first] ?? "")} and ${quoted(heading)} are both ${field}`
      : [];
  });
  const hasLimits = fields.some((field = "") => field === "kind" || LIMIT_FIELDS.includes(field));
  return hasLimits || faults.length > 0 ? faults : [`no column is one of ${LIMIT_FIELDS.join(", ")}`];
}

/** By column. Text needs none. */
function readersFor(
  fields: readonly (string | undefined)[],
  rows: readonly string[][],
  delimiter: string,
): (((cell: string) => Reading) | undefined)[] {
  const cellsOf = (wanted: readonly string[]): Set<string> => {
    const columns = wanted.map((field) => fields.indexOf(field)).filter((column) => column >= 0);
    return new Set(rows.flatMap((row) => columns.map((column) => textOf(row[column] ?? ""))));
  };
  const number = wholeNumberReader(cellsOf(LIMIT_FIELDS), delimiter);
  const limit = (cell: string): Reading =>
    /^(unlimited|no limit)$/i.test(cell) ? { text: `${UNLIMITED}` } : number(cell);
  const date = dateReader(cellsOf(DATE_FIELDS));
  return fields.map((field = "") =>
    LIMIT_FIELDS.includes(field) ? limit : DATE_FIELDS.includes(field) ? date : undefined,
  );
}

/** Text that starts as a formula does has an apostrophe before it in an export. */
const ESCAPED = /^'(?='*[-=+@\t\r\uff1d\uff0b\uff0d\uff20])/;

function textOf(cell: string): string {
  const text = cell.trim().replace(ESCAPED, "");
  // The parser takes quotes that follow a space as part of the text.
  return cell.startsWith(' "') && text.endsWith('"') ? text.slice(1, -1) : text;
}

function cellOf(value: unknown): string | number | undefined {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === "string") return value.replace(ESCAPED, "''");
  return typeof value === "number" ? value : undefined;
}

function fieldOf(heading: string): string | undefined {
  return FIELD_HEADED.get(lettersOf(heading));
}

function lettersOf(heading: string): string {
  return heading.toLowerCase().replace(/[\s_./()"'-]/g, "");
}

function quoted(cell: string): string {
  return JSON.stringify(cell.slice(0, 80));
}
