// Between the operator API's messages and the limiter's own values.

import { fromJson, type JsonObject, type MessageInitShape, toJson } from "@bufbuild/protobuf";
import type { ServiceImpl } from "@connectrpc/connect";
import { iso, readInstant } from "../../base/instant.js";
import type { OperatorService, RecordsChangedSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import {
  type Limits as LimitsMessage,
  type PenaltySchema,
  type Record as RecordMessage,
  RecordSchema,
  type WindowSchema,
} from "../../gen/obp/limiter/v1/operator_pb.js";
import type { Usage } from "../../policy/counting.js";
import type { Penalty } from "../../policy/penalty.js";
import { DAY, type Limits, PERIODS, type PeriodName, SECOND, UNLIMITED, wholeSeconds } from "../../policy/periods.js";
import type { RecordsChange } from "../../replica/record-editor.js";
import { invalid } from "../../replica/service-error.js";
import { type Document, documentOf, type StoredRecord } from "../../stores/records/stored-record.js";

const MAX_DAYS = 366;

/** Some of the operator API's methods. */
export type Api<Method extends keyof ServiceImpl<typeof OperatorService>> = Pick<
  ServiceImpl<typeof OperatorService>,
  Method
>;

export function recordMessage(record: StoredRecord): RecordMessage {
  const fields = Object.entries(documentOf(record)).filter(([, value]) => value !== undefined);
  const json = fields.map(([name, value]) => [name, value instanceof Date ? value.toISOString() : value]);
  return fromJson(RecordSchema, Object.fromEntries(json));
}

export function documentIn(message: RecordMessage): Document {
  return toJson(RecordSchema, message, { useProtoFieldName: true }) as JsonObject;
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

export function instantIn(text: string | undefined): number | undefined {
  // An hour as OBP spells it, 2027-01-31-13, or as ISO 8601 does.
  const instant =
    text === undefined ? undefined : readInstant(text.replace(/^(\d{4}-\d\d-\d\d)[-T ](\d\d)$/, "$1T$2:00"));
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

export function changeMessage({ records, ...change }: RecordsChange): MessageInitShape<typeof RecordsChangedSchema> {
  return { ...change, records: records.map(recordMessage) };
}
