import { create } from "@bufbuild/protobuf";
import {
  type Record as LimitRecord,
  RecordPageSchema,
  RecordsChangedSchema,
} from "../gen/obp/limiter/v1/operator_pb.js";
import type { Limits } from "../policy/periods.js";
import { type ClientOptions, type Operator, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print } from "./output.js";
import { printChange, printRecords } from "./tables.js";

export type LimitOptions = Partial<Record<`per${Capitalize<keyof Limits>}`, number>>;

type RecordOptions = WriteOptions &
  LimitOptions & { readonly from?: string; readonly to?: string; readonly id?: string; readonly force?: boolean };

export async function listRecords(
  consumer: string | undefined,
  options: ClientOptions & { source?: string },
): Promise<void> {
  const records = await withOperator(options, (operator) => allRecords(operator, { consumer, source: options.source }));
  show(options, RecordPageSchema, create(RecordPageSchema, { records }), () =>
    records.length > 0 ? printRecords(records) : print("No records."),
  );
}

export async function addRecord(consumer: string, options: RecordOptions): Promise<void> {
  const changed = await withOperator(options, (operator) =>
    operator.addRecord({ consumer, rateLimitingId: options.id, force: options.force, ...termsOf(options) }),
  );
  show(options, RecordsChangedSchema, changed, printChange);
}

export async function updateRecord(rateLimitingId: string, options: RecordOptions): Promise<void> {
  const changed = await withOperator(options, (operator) =>
    operator.updateRecord({ rateLimitingId, ...termsOf(options) }),
  );
  show(options, RecordsChangedSchema, changed, printChange);
}

export async function removeRecord(rateLimitingId: string, options: WriteOptions): Promise<void> {
  const { reason, dryRun } = options;
  const changed = await withOperator(options, (operator) => operator.removeRecord({ rateLimitingId, reason, dryRun }));
  show(options, RecordsChangedSchema, changed, printChange);
}

/** In one order whichever replica answers, so that two exports can be compared. */
export async function allRecords(
  operator: Operator,
  filter: { consumer?: string; source?: string },
): Promise<LimitRecord[]> {
  const records: LimitRecord[] = [];
  let pageToken: string | undefined;
  do {
    const page = await operator.listRecords({ ...filter, pageToken });
    records.push(...page.records);
    pageToken = page.nextPageToken;
  } while (pageToken !== undefined);
  const keyed = records.map((record) => ({
    record,
    key: `${record.consumerId}\0${record.fromDate}${record.rateLimitingId}`,
  }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ record }) => record);
}

export function limitsOf({ perSecond, perMinute, perHour, perDay, perWeek, perMonth }: LimitOptions): Partial<Limits> {
  return { second: perSecond, minute: perMinute, hour: perHour, day: perDay, week: perWeek, month: perMonth };
}

function termsOf(options: RecordOptions): {
  limits: Partial<Limits>;
  fromDate?: string;
  toDate?: string;
  reason?: string;
  dryRun?: boolean;
} {
  return {
    limits: limitsOf(options),
    fromDate: options.from,
    toDate: options.to,
    reason: options.reason,
    dryRun: options.dryRun,
  };
}
