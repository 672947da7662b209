// Between the operator API's messages and the limiter's own values.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { ServiceImpl } from "@connectrpc/connect";
import { iso, readInstant } from "../../base/instant.js";
import type {
  LimitsChangeSchema,
  OperatorService,
  RecordsChangedSchema,
} from "../../gen/obp/limiter/v1/operator_pb.js";
import {
  type Limits as LimitsMessage,
  type Override as OverrideMessage,
  OverrideSchema,
  type PenaltySchema,
  type Record as RecordMessage,
  RecordSchema,
  type WindowSchema,
} from "../../gen/obp/limiter/v1/operator_pb.js";
import type { Usage } from "../../policy/counting.js";
import type { Penalty } from "../../policy/penalty.js";
import { DAY, type Limits, PERIODS, type PeriodName, SECOND, UNLIMITED, wholeSeconds } from "../../policy/periods.js";
import type { Effect } from "../../replica/effects.js";
import type { RecordsChange } from "../../replica/record-editor.js";
import { invalid } from "../../replica/service-error.js";
import { FOREVER, type StoredOverride } from "../../stores/overrides/stored-override.js";
import { type Document, limitField, type StoredRecord } from "../../stores/records/stored-record.js";

const MAX_DAYS = 366;

/** Some of the operator API's methods. */
export type Api<Method extends keyof ServiceImpl<typeof OperatorService>> = Pick<
  ServiceImpl<typeof OperatorService>,
  Method
>;

/** Spelt out, since an import or a listing makes one for every record. */
export function recordMessage(record: StoredRecord): RecordMessage {
  const { limits, createdAt, updatedAt } = record;
  return {
    $typeName: RecordSchema.typeName,
    rateLimitingId: record.id,
    consumerId: record.consumerId,
    consumerName: record.consumerName,
    fromDate: iso(record.from),
    toDate: iso(record.to),
    perSecondCallLimit: limits.second,
    perMinuteCallLimit: limits.minute,
    perHourCallLimit: limits.hour,
    perDayCallLimit: limits.day,
    perWeekCallLimit: limits.week,
    perMonthCallLimit: limits.month,
    source: record.source,
    apiVersion: record.apiVersion,
    apiName: record.apiName,
    bankId: record.bankId,
    createdAt: createdAt === undefined ? undefined : iso(createdAt),
    updatedAt: updatedAt === undefined ? undefined : iso(updatedAt),
  };
}

export function documentIn(message: RecordMessage): Document {
  const document: Record<string, unknown> = {};
  for (const { name, localName } of RecordSchema.fields) {
    const value = message[localName as keyof RecordMessage];
    if (value !== undefined) document[name] = value;
  }
  return document;
}

export function overrideMessage(override: StoredOverride, consumerName?: string, at = Date.now()): OverrideMessage {
  const { id, consumerId, group, from, until, limits, suspends, reason, createdBy, createdAt } = override;
  return create(OverrideSchema, {
    id,
    consumerId,
    consumerName,
    kind: suspends ? "suspension" : "override",
    group,
    fromDate: iso(from),
    toDate: until === FOREVER ? undefined : iso(until),
    limits: suspends ? {} : limits,
    reason,
    createdBy,
    createdAt: createdAt === 0 ? undefined : iso(createdAt),
    active: from <= at && at < until,
  });
}

export function overrideDocumentIn(message: OverrideMessage): Document {
  const fields = OverrideSchema.fields.flatMap(({ name, localName }): [string, unknown][] => {
    if (name === "limits") return PERIODS.map((period) => [limitField(period), message.limits?.[period.name]]);
    return name === "active" ? [] : [[name, message[localName as keyof OverrideMessage]]];
  });
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined && value !== ""));
}

export function windowMessage(
  subject: string,
  { window, count, resetMs }: Usage,
): MessageInitShape<typeof WindowSchema> {
  return { subject, period: window.period.name, limit: window.limit, count, resetSeconds: wholeSeconds(resetMs) };
}

export function penaltyMessage(penalty: Penalty): MessageInitShape<typeof PenaltySchema> {
  const { range, perMinute, reason, createdBy, createdAt, expiresAt, inObp } = penalty;
  return {
    range,
    perMinuteLimit: perMinute,
    reason,
    createdBy,
    createdAt: iso(createdAt),
    expiresAt: iso(expiresAt),
    inObp,
  };
}

/** Only the periods that were given. */
export function limitsIn(message: LimitsMessage | undefined): Partial<Limits> {
  const limits: Partial<Record<PeriodName, number>> = {};
  for (const { name } of PERIODS) {
    const limit = message?.[name];
    if (limit === undefined) continue;
    if (!Number.isSafeInteger(limit) || limit < UNLIMITED)
      throw invalid(`the limit per ${name} must be a whole number, -1 or more`);
    limits[name] = limit;
  }
  return limits;
}

export function someLimitsIn(message: LimitsMessage | undefined): Partial<Limits> {
  const limits = limitsIn(message);
  if (Object.keys(limits).length === 0) throw invalid("give a limit for at least one period");
  return limits;
}

/** `read` is how it is read when it is the end of something. */
export function instantIn(text: string | undefined, read = readInstant): number | undefined {
  // An hour as OBP spells it, 2027-01-31-13, or as ISO 8601 does.
  const instant = text === undefined ? undefined : read(text.replace(/^(\d{4}-\d\d-\d\d)[-T ](\d\d)$/, "$1T$2:00"));
  if (text !== undefined && instant === undefined)
    throw invalid(`${JSON.stringify(text)} is not a time such as 2027-01-31T13:00:00Z`);
  return instant;
}

export function durationIn(seconds: number): number {
  const ms = Math.round(seconds * SECOND.ms);
  if (!(ms >= SECOND.ms && ms <= MAX_DAYS * DAY.ms))
    throw invalid(`the duration must be from 1 second to ${MAX_DAYS} days`);
  return ms;
}

export function changeMessage(change: RecordsChange): MessageInitShape<typeof RecordsChangedSchema> {
  return { ...change, records: change.records.map(recordMessage), consumers: change.consumers.map(effectMessage) };
}

export function effectMessage({
  consumerId,
  group,
  at,
  before,
  after,
}: Effect): MessageInitShape<typeof LimitsChangeSchema> {
  return { consumerId, group, at: at > Date.now() ? iso(at) : undefined, before, after };
}
