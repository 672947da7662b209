// A limit record as a document: in MongoDB, in OBP's feed, and in files. A stored format.

import { LRUCache } from "lru-cache";
import { readInstant } from "../../base/instant.js";
import type { LimitRecord } from "../../policy/active-limits.js";
import { type Limits, limitsFrom, PERIODS, type Period, UNLIMITED } from "../../policy/periods.js";

export type Document = Readonly<Record<string, unknown>>;

export interface StoredRecord extends LimitRecord {
  /** The owner. OBP's records are mirrored, and local ones belong to operators. */
  readonly source: "obp" | "local";
  readonly createdAt: number | undefined;
  readonly updatedAt: number | undefined;
  readonly consumerName: string | undefined;
  /** Kept and ignored, as in OBP. */
  readonly apiName: string | undefined;
  readonly apiVersion: string | undefined;
  readonly bankId: string | undefined;
}

export class UnreadableRecord extends Error {}

export function limitField({ name }: Period): string {
  return `per_${name}_call_limit`;
}

export const LIMIT_FIELDS: readonly string[] = PERIODS.map(limitField);

/** The fields that may be given as numbers. */
export const SCALAR_FIELDS: readonly string[] = [
  "rate_limiting_id",
  "consumer_id",
  ...LIMIT_FIELDS,
  "consumer_name",
  "api_name",
  "api_version",
  "bank_id",
];

const commonLimits = new LRUCache<string, Limits>({ max: 1000 });

/** Most records have one of a few plans' limits, so they share one object. */
export function sharedLimits(limitOf: (period: Period) => number): Limits {
  const limits = limitsFrom(limitOf);
  const key = Object.values(limits).join();
  const shared = commonLimits.get(key);
  if (shared === undefined) commonLimits.set(key, limits);
  return shared ?? limits;
}

export function recordId(document: Document): string | undefined {
  return readText(document.rate_limiting_id) ?? readText(document._id);
}

/** Other systems write these too, so numbers and dates are read in any of their usual forms. */
export function readRecord(document: Document): StoredRecord | UnreadableRecord {
  try {
    if (LIMIT_FIELDS.every((field) => isAbsent(document[field]))) {
      throw new UnreadableRecord(`it has none of ${LIMIT_FIELDS.join(", ")}`);
    }
    return {
      id: required("rate_limiting_id", recordId(document)),
      consumerId: required("consumer_id", readText(document.consumer_id)),
      from: readDate(document, "from_date"),
      to: readDate(document, "to_date"),
      limits: sharedLimits(({ index }) => readLimit(document, LIMIT_FIELDS[index] ?? "")),
      source: readText(document.source)?.toLowerCase() === "obp" ? "obp" : "local",
      createdAt: readInstant(document.created_at),
      updatedAt: readInstant(document.updated_at),
      consumerName: readText(document.consumer_name),
      apiName: readText(document.api_name),
      apiVersion: readText(document.api_version),
      bankId: readText(document.bank_id),
    };
  } catch (error) {
    if (error instanceof UnreadableRecord) return error;
    throw error;
  }
}

/** Periods that `limits` leaves out have no limit. */
export function localRecord(record: Omit<LimitRecord, "limits">, limits: Partial<Limits>): StoredRecord {
  // In the order of `readRecord`, so that all records have one compact shape.
  return {
    id: record.id,
    consumerId: record.consumerId,
    from: record.from,
    to: record.to,
    limits: sharedLimits(({ name }) => limits[name] ?? UNLIMITED),
    source: "local",
    createdAt: undefined,
    updatedAt: undefined,
    consumerName: undefined,
    apiName: undefined,
    apiVersion: undefined,
    bankId: undefined,
  };
}

/** Fields with no value are undefined, which the writers of BSON, JSON and YAML leave out. */
export function documentOf(record: StoredRecord): Document {
  const date = (ms: number | undefined): Date | undefined => (ms === undefined ? undefined : new Date(ms));
  const { limits } = record;
  return {
    rate_limiting_id: record.id,
    consumer_id: record.consumerId,
    consumer_name: record.consumerName,
    api_version: record.apiVersion,
    api_name: record.apiName,
    bank_id: record.bankId,
    from_date: date(record.from),
    to_date: date(record.to),
    per_second_call_limit: limits.second,
    per_minute_call_limit: limits.minute,
    per_hour_call_limit: limits.hour,
    per_day_call_limit: limits.day,
    per_week_call_limit: limits.week,
    per_month_call_limit: limits.month,
    source: record.source,
    created_at: date(record.createdAt),
    updated_at: date(record.updatedAt),
  };
}

export function sameRecord(a: StoredRecord | undefined, b: StoredRecord | undefined): boolean {
  if (a === b) return true;
  if (a === undefined || b === undefined) return false;
  let field: keyof StoredRecord;
  for (field in a) if (field !== "limits" && a[field] !== b[field]) return false;
  return a.limits === b.limits || PERIODS.every(({ name }) => a.limits[name] === b.limits[name]);
}

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null;
}

function required<T>(field: string, value: T | undefined): T {
  if (value === undefined) throw new UnreadableRecord(`${field} is missing, or is not text`);
  return value;
}

/** BSON's numbers, ObjectId and UUID all print as their value. */
function readText(value: unknown): string | undefined {
  const isScalar = typeof value === "object" ? value !== null && "_bsontype" in value : value !== undefined;
  return (isScalar && String(value).trim()) || undefined;
}

function readDate(document: Document, field: string): number {
  const instant = readInstant(document[field]);
  if (instant !== undefined) return instant;
  if (isAbsent(document[field])) throw new UnreadableRecord(`${field} is missing`);
  throw new UnreadableRecord(`${field} is ${quote(document[field])}, not a date such as 2027-01-31T00:00:00Z`);
}

function readLimit(document: Document, field: string): number {
  const value = document[field];
  if (isAbsent(value)) return UNLIMITED;
  const text = readText(value) ?? "";
  // "1.000" is one to some writers and a thousand to others.
  const ambiguous = typeof value === "string" && /\.\d{3}$/.test(text);
  const limit = /^[+-]?\d+(\.\d+)?(e\+?\d+)?$/i.test(text) && !ambiguous ? Number(text) : Number.NaN;
  if (!Number.isInteger(limit)) throw new UnreadableRecord(`${field} is ${quote(value)}, not a whole number`);
  // As in OBP, any negative number means no limit.
  return limit < 0 ? UNLIMITED : Math.min(Math.abs(limit), Number.MAX_SAFE_INTEGER);
}

function quote(value: unknown): string {
  return JSON.stringify(readText(value) ?? value).slice(0, 80);
}
