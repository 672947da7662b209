import { hash } from "node:crypto";
import { readLastInstant } from "../../base/instant.js";
import { type Problem, suggestion } from "../../base/problems.js";
import { UNLIMITED } from "../../policy/periods.js";
import { OVERRIDE_FIELDS, readOverride, type StoredOverride } from "../overrides/stored-override.js";
import { type Document, LIMIT_FIELDS, readRecord, type StoredRecord, UnreadableRecord } from "./stored-record.js";

export const MAX_IMPORTED = 500_000;

export const RECORD_FIELDS = [
  ...["rate_limiting_id", "consumer_id", "consumer_name", "from_date", "to_date", ...LIMIT_FIELDS],
  ...["source", "api_version", "api_name", "bank_id", "created_at", "updated_at"],
];
/** OBP's list also has `is_active`, which is ignored. */
const OF_A_RECORD = new Set([...RECORD_FIELDS, "is_active"]);
const OF_AN_OVERRIDE = new Set([...OVERRIDE_FIELDS, "consumer_name"]);

const UNNAMED = "imported-";
const INVISIBLE = /[\p{Cc}\p{Cf}]/u;

/** Whether the record came with no id of its own. */
export function isUnnamed({ id }: StoredRecord): boolean {
  return id.startsWith(UNNAMED);
}

export interface Imported<T> {
  /** Where it is in its file, such as "row 3". */
  readonly place: string;
  readonly value: T;
  /** As it was given, with the fields' names in lower case. */
  readonly document: Document;
}

/** Records and overrides that an operator wants stored, read more strictly than those that are stored already. */
export class RecordImport {
  readonly records: Imported<StoredRecord>[] = [];
  readonly overrides: Imported<StoredOverride>[] = [];
  readonly problems: Problem[] = [];
  private readonly recordPlaces = new Map<string, string>();
  private readonly overridePlaces = new Map<string, string>();

  /** Field names may be in any letter case. */
  addRecord(given: Document, place: string): void {
    const document = this.tidy(given, place, OF_A_RECORD, "a record");
    const record = document && recordIn(document);
    if (document === undefined || record === undefined) return;
    if (typeof record === "string") this.refuse(place, document, record);
    else if (this.isFirst(record, place, this.recordPlaces)) this.records.push({ place, value: record, document });
  }

  addOverride(given: Document, place: string): void {
    const document = this.tidy(given, place, OF_AN_OVERRIDE, "an override");
    const override = document && overrideIn(document);
    if (document === undefined || override === undefined) return;
    if (typeof override === "string") this.refuse(place, document, override);
    else if (this.isFirst(override, place, this.overridePlaces))
      this.overrides.push({ place, value: override, document });
  }

  refuse(place: string, { consumer_id, consumer_name }: Document, message: string): void {
    const consumer = consumer_id ?? consumer_name;
    this.problems.push({
      where: typeof consumer === "string" ? `${place} (${consumer.slice(0, 80)})` : place,
      message,
    });
  }

  hasRecord(id: string): boolean {
    return this.recordPlaces.has(id);
  }

  private tidy(given: Document, place: string, fields: ReadonlySet<string>, what: string): Document | undefined {
    const names = Object.keys(given);
    const document = names.every((name) => fields.has(name))
      ? given
      : Object.fromEntries(names.map((name) => [name.trim().toLowerCase(), given[name]]));
    if (document !== given) {
      const tidied = Object.keys(document);
      // A misspelt limit would be no limit.
      const unknown = tidied.find((name) => !fields.has(name));
      const fault =
        tidied.length < names.length
          ? "a field is given twice"
          : unknown !== undefined && `${unknown} is not a field of ${what}${suggestion(unknown, [...fields])}`;
      if (fault) return void this.refuse(place, document, fault);
    }
    const isByName = !document.consumer_id && document.consumer_name;
    return isByName ? { ...document, consumer_id: document.consumer_name } : document;
  }

  private isFirst(
    { id, consumerId }: StoredRecord | StoredOverride,
    place: string,
    places: Map<string, string>,
  ): boolean {
    const first = places.get(id);
    const field = places === this.recordPlaces ? "a rate_limiting_id" : "an id";
    const fault = INVISIBLE.test(consumerId + id)
      ? "an id has an invisible character in it"
      : first && `it repeats ${first}; give each ${field} of its own`;
    if (fault) this.refuse(place, { consumer_id: consumerId }, fault);
    else places.set(id, place);
    return !fault;
  }
}

/** Gives what is wrong with the record, if anything is. */
function recordIn(document: Document): StoredRecord | string {
  const doubtful = LIMIT_FIELDS.find((name) => document[name] === null || Number(document[name]) < UNLIMITED);
  if (doubtful !== undefined)
    return `${doubtful} is ${document[doubtful] ?? "empty"}; for no limit, write -1 or leave it out`;
  const read = readRecord(document.rate_limiting_id ? document : { ...document, rate_limiting_id: UNNAMED });
  if (read instanceof UnreadableRecord) return read.message;
  // An export has fractions of a second, and must come back exactly as it was stored.
  const to = /:\d\d\.\d/.test(String(document.to_date)) ? read.to : (readLastInstant(document.to_date) ?? read.to);
  if (to < read.from) return "to_date is before from_date";
  // From the dates as they are written, which is what a file that was imported before has given.
  const id = document.rate_limiting_id ? read.id : idFrom([read.consumerId, read.from, read.to]);
  return id === read.id && to === read.to ? read : { ...read, id, to };
}

function overrideIn(document: Document): StoredOverride | string {
  const read = readOverride({ ...document, id: document.id || UNNAMED });
  if (typeof read === "string" || document.id) return read;
  return { ...read, id: idFrom([read.consumerId, read.group, read.suspends, read.from, read.until]) };
}

/** From the Consumer and the dates, so that importing the file again, even with other limits, adds no second one. */
function idFrom(content: readonly unknown[]): string {
  return `${UNNAMED}${hash("sha256", JSON.stringify(content)).slice(0, 24)}`;
}
