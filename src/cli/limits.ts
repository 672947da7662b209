import { ConsumerLimitsSchema, CountersResetSchema, RecordsChangedSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print } from "./output.js";
import { type LimitOptions, limitsOf } from "./records.js";
import { printChange, printLimits, printNotes, printRecords, printWindows, timeText } from "./tables.js";

export async function showLimits(consumer: string, options: ClientOptions & { at?: string }): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.getLimits({ consumer, at: options.at }));
  show(options, ConsumerLimitsSchema, answer, ({ consumerId, at, limits, records, counters, notes }) => {
    printLimits(["CONSUMER", "AT"], [[[consumerId, timeText(at)], limits]]);
    print("", records.length > 0 ? "From these records:" : "No record is active, so these are the defaults.");
    if (records.length > 0) printRecords(records);
    if (counters.length > 0) {
      print("", "Counters now:");
      printWindows(counters);
    }
    printNotes(notes);
  });
}

export async function raiseLimits(
  consumer: string,
  options: WriteOptions & LimitOptions & { for: number },
): Promise<void> {
  const { reason, dryRun } = options;
  const request = { consumer, limits: limitsOf(options), forSeconds: options.for, reason, dryRun };
  show(
    options,
    RecordsChangedSchema,
    await withOperator(options, (operator) => operator.raiseLimits(request)),
    printChange,
  );
}

export async function resetCounters(consumer: string, options: WriteOptions): Promise<void> {
  const { reason, dryRun } = options;
  const answer = await withOperator(options, (operator) => operator.resetCounters({ consumer, reason, dryRun }));
  show(options, CountersResetSchema, answer, ({ before }) => {
    print(dryRun ? "Dry run. These counters would be reset:" : "These counters have been reset:");
    printWindows(before);
  });
}
