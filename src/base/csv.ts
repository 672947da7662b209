// Writes CSV that a spreadsheet opens as it was meant.
import { stringify } from "csv-stringify/sync";

/** Undefined is an empty cell. */
export type CsvRow = readonly (string | number | undefined)[];

/** The start of a file. Without the byte order mark, Excel would not read it as UTF-8. */
export function csvHeader(headings: readonly string[]): string {
  return `\ufeff${csvRows([headings])}`;
}

/** Text that a spreadsheet would run as a formula gets an apostrophe before it. Pass numbers as numbers. */
export function csvRows(rows: readonly CsvRow[]): string {
  // A spreadsheet in much of Europe splits cells at a semicolon, and what followed it could be a formula.
  return stringify([...rows], { escape_formulas: true, quoted_match: /[;\t\r\n]/, record_delimiter: "windows" });
}
