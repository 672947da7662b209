import { hash } from "node:crypto";
import { type Problem, suggestion } from "../../base/problems.js";
import { UNLIMITED } from "../../policy/periods.js";
import { type Document, LIMIT_FIELDS, readRecord, type StoredRecord, UnreadableRecord } from "./stored-record.js";

export const MAX_IMPORTED = 500_000;

const FIELDS = [
  ...["rate_limiting_id", "consumer_id", "consumer_name", "from_date", "to_date", ...LIMIT_FIELDS],
  ...["source", "api_version", "api_name", "bank_id", "created_at", "updated_at"],
  // In OBP's list, and ignored.
  "is_active",
];

const UNNAMED = "imported-";

/** Whether the record came with no id of its own. */
export function isUnnamed({ id }: StoredRecord): boolean {
  return id.startsWith(UNNAMED);
}

/** Records that an operator wants stored, read more strictly than those that are stored already. */
export class RecordImport {
  readonly records: StoredRecord[] = [];
  readonly problems: Problem[] = [];
  count = 0;
  private readonly places = new Map<string, number>();

  /** Field names may be in any letter case. */
  add(given: Document): void {
    const place = ++this.count;
    const fields = Object.entries(given).map(([name, value]) => [name.trim().toLowerCase(), value] as const);
    const document = Object.fromEntries(fields);
    const fault = this.take(document, place, fields.length);
    if (fault === undefined) return;
    const consumer = typeof document.consumer_id === "string" ? ` (${document.consumer_id.slice(0, 80)})` : "";
    this.problems.push({ where: `record ${place}${consumer}`, message: fault });
  }

  has(id: string): boolean {
    return this.places.has(id);
  }

  /** Gives what is wrong with the record, if anything is. */
  private take(document: Document, place: number, fieldCount: number): string | undefined {
    const names = Object.keys(document);
    if (names.length < fieldCount) return "a field is given twice";
    // A misspelt limit would be no limit.
    const unknown = names.find((name) => !FIELDS.includes(name));
    if (unknown !== undefined) return `${unknown} is not a field of a record${suggestion(unknown, FIELDS)}`;
    const doubtful = LIMIT_FIELDS.find((name) => document[name] === null || Number(document[name]) < UNLIMITED);
    if (doubtful !== undefined)
      return `${doubtful} is ${document[doubtful] ?? "empty"}; for no limit, write -1 or leave it out`;
    const read = readRecord({ ...document, _id: "unnamed" });
    if (read instanceof UnreadableRecord) return read.message;
    if (/[\p{Cc}\p{Cf}]/u.test(read.consumerId + read.id)) return "an id has an invisible character in it";
    if (read.to < read.from) return "to_date is before from_date";

    const record = document.rate_limiting_id ? read : { ...read, id: idFromContent(read) };
    const first = this.places.get(record.id);
    if (first !== undefined) return `it repeats record ${first}; give each a rate_limiting_id of its own`;
    this.places.set(record.id, place);
    this.records.push(record);
    return undefined;
  }
}

/** From the Consumer and the dates, so that importing the file again, even with other limits, adds no second record. */
function idFromContent({ consumerId, from, to }: StoredRecord): string {
  return `${UNNAMED}${hash("sha256", JSON.stringify([consumerId, from, to])).slice(0, 24)}`;
}
