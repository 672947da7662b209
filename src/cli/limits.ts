import { ConsumerLimitsSchema, CountersResetSchema, RecordsChangedSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print } from "./output.js";
import { type LimitOptions, limitsOf } from "./records.js";
import {
  printChange,
  printLimits,
  printNotes,
  printOverrides,
  printRecords,
  printWindows,
  timeText,
} from "./tables.js";

export async function showLimits(consumer: string, options: ClientOptions & { at?: string }): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.getLimits({ consumer, at: options.at }));
  show(options, ConsumerLimitsSchema, answer, ({ consumerId, at, limits, records, overrides, groups, ...rest }) => {
    if (rest.suspended) print("This Consumer is suspended.", "");
    printLimits(["CONSUMER", "AT"], [[[consumerId, timeText(at)], limits]]);
    if (overrides.length > 0) {
      print("", "Overrides, which replace the limits that they name:");
      printOverrides(overrides);
    }
    const isOverridden = overrides.some(({ active, group }) => active && group === undefined);
    if (records.length === 0)
      print("", `No record is active, so ${isOverridden ? "the other limits" : "these"} are the defaults.`);
    else {
      print("", isOverridden ? "The other limits are from these records:" : "From these records:");
      printRecords(records);
    }
    if (groups.length > 0) {
      print("");
      printLimits(
        ["GROUP", "MODE"],
        groups.map(({ group, mode, limits }) => [[group, mode], limits]),
      );
    }
    if (rest.counters.length > 0) {
      print("", "Counters now:");
      // A group that the Consumer has not called would add six rows of zeros.
      const inUse = groups.filter(({ counters }) => counters.some(({ count }) => count > 0));
      printWindows([...rest.counters, ...inUse.flatMap(({ counters }) => counters)]);
    }
    printNotes(rest.notes);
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

export async function resetCounters(consumer: string, options: WriteOptions & { group?: string }): Promise<void> {
  const { group, reason, dryRun } = options;
  const answer = await withOperator(options, (operator) => operator.resetCounters({ consumer, group, reason, dryRun }));
  show(options, CountersResetSchema, answer, ({ before }) => {
    print(dryRun ? "Dry run. These counters would be reset:" : "These counters have been reset:");
    printWindows(before);
  });
}
