// An override as a document: in MongoDB, and in files. A stored format.

import { readInstant, readUntil } from "../../base/instant.js";
import type { Override } from "../../policy/active-limits.js";
import { BLOCKED, type Limits, limitsFrom, PERIODS, type PeriodName, UNLIMITED } from "../../policy/periods.js";
import { type Document, LIMIT_FIELDS, limitField } from "../records/stored-record.js";

export interface StoredOverride extends Override {
  readonly suspends: boolean;
  readonly reason: string;
  readonly createdBy: string;
}

/** The `until` of an override that lasts until it is removed. */
export const FOREVER = Number.POSITIVE_INFINITY;
export const ALL_BLOCKED: Limits = limitsFrom(() => BLOCKED);

/** `9999-12-31` is a common way to say never, and the instant after it has no spelling that can be read back. */
export function orForever(until: number): number {
  return until >= Date.UTC(10_000, 0) ? FOREVER : until;
}

export const OVERRIDE_FIELDS = [
  ...["id", "kind", "consumer_id", "group", "from_date", "to_date", ...LIMIT_FIELDS],
  ...["reason", "created_by", "created_at"],
];

/** Fields with no value are undefined. */
export function overrideDocument(override: StoredOverride): Document {
  const { id, consumerId, group, from, until, suspends, reason, createdBy, createdAt } = override;
  const limits = suspends ? {} : override.limits;
  return {
    id,
    kind: suspends ? "suspension" : "override",
    consumer_id: consumerId,
    group,
    from_date: new Date(from),
    to_date: until === FOREVER ? undefined : new Date(until),
    ...Object.fromEntries(PERIODS.map((period) => [limitField(period), limits[period.name]])),
    reason: reason || undefined,
    created_by: createdBy || undefined,
    created_at: createdAt === 0 ? undefined : new Date(createdAt),
  };
}

/** Gives what is wrong with the document, if anything is. One with no `created_at` has a `createdAt` of 0. */
export function readOverride(document: Document): StoredOverride | string {
  const text = (field: string): string => String(document[field] ?? "").trim();
  const isNot = (field: string, wanted: string): string =>
    `${field} is ${text(field) ? `${JSON.stringify(text(field).slice(0, 80))}, not ${wanted}` : "missing"}`;
  const [id, consumerId, kind] = [text("id"), text("consumer_id"), text("kind").toLowerCase() || "override"];
  if (id === "" || consumerId === "") return isNot(id === "" ? "id" : "consumer_id", "text");
  if (kind !== "override" && kind !== "suspension") return isNot("kind", "override or suspension");

  const from = readInstant(document.from_date);
  const until = text("to_date") === "" ? FOREVER : readUntil(document.to_date);
  if (from === undefined || until === undefined)
    return isNot(from === undefined ? "from_date" : "to_date", "a date such as 2027-01-31T00:00:00Z");
  if (until <= from) return "to_date is not after from_date";

  const limits: Partial<Record<PeriodName, number>> = {};
  for (const period of PERIODS) {
    const field = limitField(period);
    if (text(field) === "") continue;
    const limit = /^-?\d+$/.test(text(field)) ? Number(text(field)) : Number.NaN;
    if (!Number.isSafeInteger(limit) || limit < UNLIMITED) return isNot(field, "a whole number, -1 or more");
    limits[period.name] = limit;
  }
  const suspends = kind === "suspension";
  const hasLimits = Object.keys(limits).length > 0;
  if (suspends && (hasLimits || text("group") !== "")) return "a suspension has no group and no limits";
  if (!suspends && !hasLimits) return `it has none of ${LIMIT_FIELDS.join(", ")}`;
  return {
    id,
    consumerId,
    group: text("group") || undefined,
    from,
    until: orForever(until),
    limits: suspends ? ALL_BLOCKED : limits,
    suspends,
    reason: text("reason"),
    createdBy: text("created_by"),
    createdAt: readInstant(document.created_at) ?? 0,
  };
}

export function sameOverride(a: StoredOverride, b: StoredOverride): boolean {
  return (
    (Object.keys(a) as (keyof StoredOverride)[]).every((field) => field === "limits" || a[field] === b[field]) &&
    PERIODS.every(({ name }) => a.limits[name] === b.limits[name])
  );
}
