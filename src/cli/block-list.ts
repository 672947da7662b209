// Reads a file of addresses: a public block list as it is published, or a spreadsheet's CSV.
import { parse } from "csv-parse/sync";
import { parseJson, stringField } from "../base/json.js";
import { causeOf } from "../base/outage.js";
import { InputError, type Problem } from "../base/problems.js";
import { readText } from "../base/text-file.js";
import { rangesInRow } from "./block-list-row.js";

/** Room for the most penalties that can be in force, each with its notes. */
const MAX_BYTES = 32 * 1024 * 1024;
const COMMENT = /^\s*"?(#|\/\/)/;
/** Where a spreadsheet's row starts with an empty cell, `;` starts no comment. */
const STARTS_WITH_ADDRESS = /^[\s"]*(\d+(\.\d+){3}|[\da-f]*:[\da-f]*:|\{)/im;
const JSON_FIELDS = ["cidr", "ip", "ip_address", "ipAddress", "address", "range", "network"];

export interface BlockList {
  /** Each in its canonical spelling. */
  readonly ranges: string[];
  /** Where the rows are that stand above the first address, and were passed over. */
  readonly headings: string[];
}

interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

/** Throws, with every bad line, unless the whole file can be read. */
export function readBlockList(file: string): BlockList {
  // Only the addresses matter, and the notes beside them come in any encoding.
  const rows = rowsOf(file, readText(file, { maxBytes: MAX_BYTES, lenient: true }));
  const list: BlockList = { ranges: [], headings: [] };
  const problems: Problem[] = [];
  let heading: readonly string[] = [];
  for (const { line, cells } of rows) {
    const found = rangesInRow(cells, heading);
    if (Array.isArray(found)) list.ranges.push(...found);
    else if (found.mayBeHeading && list.ranges.length + problems.length === 0) {
      heading = cells;
      list.headings.push(`${file}:${line}`);
    } else if (cells.join() !== heading.join()) {
      problems.push({ where: `${file}:${line}: ${found.text.slice(0, 80)}`, message: found.message });
    }
  }
  if (list.ranges.length + problems.length === 0)
    problems.push({ where: file, message: "it has no addresses; it must be text or CSV, saved as UTF-8" });
  if (problems.length > 0) throw new InputError(problems);
  return list;
}

function rowsOf(file: string, text: string): Row[] {
  const semicolonComment = STARTS_WITH_ADDRESS.test(text) ? /^\s*;/ : /^\s*; /;
  // Emptied and not dropped, so that the lines keep their numbers.
  const lines = text
    .split(/\r\n?|\n/)
    .map((line) => (COMMENT.test(line) || semicolonComment.test(line) ? "" : withoutJson(line)));
  const rows: Row[] = [];
  try {
    parse(lines.join("\n"), {
      delimiter: [",", ";", "\t", "|"],
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      on_record(record, { lines: line }) {
        const cells = record.map((cell) => cell.replace(/^[\s'"=]+|[\s'"]+$/g, ""));
        if (cells.some((cell) => cell !== "")) rows.push({ line, cells });
        return null;
      },
    });
  } catch (error) {
    throw new InputError([{ where: file, message: causeOf(error) }]);
  }
  return rows;
}

/** A line of JSON stands for the range that it names. Spamhaus ends its list with a line about the list. */
function withoutJson(line: string): string {
  const json = line.trimStart().startsWith("{") ? parseJson(line) : undefined;
  if (json === undefined) return line.replace(/(?<=^[^"#,;\t]*)#.*/, "");
  if (stringField(json, "type") === "metadata") return "";
  return JSON_FIELDS.map((name) => stringField(json, name)).find(Boolean) ?? line;
}
