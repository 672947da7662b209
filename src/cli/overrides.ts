import {
  OverrideListSchema,
  type OverridesChanged,
  OverridesChangedSchema,
} from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, type Operator, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print } from "./output.js";
import { type LimitOptions, limitsOf } from "./records.js";
import { printEffects, printNotes, printOverrides, summaryOf } from "./tables.js";

interface OverrideOptions extends WriteOptions, LimitOptions {
  readonly group?: string;
  readonly from?: string;
  readonly to?: string;
  readonly for?: number;
  readonly force?: boolean;
}

export async function listOverrides(consumer: string | undefined, options: ClientOptions): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.listOverrides({ consumer }));
  show(options, OverrideListSchema, answer, ({ overrides, notes }) => {
    if (overrides.length > 0) printOverrides(overrides);
    else print("No overrides.");
    printNotes(notes);
  });
}

export function setLimits(consumer: string, options: OverrideOptions): Promise<void> {
  const request = { consumer, group: options.group, limits: limitsOf(options), ...termsOf(options) };
  return change(options, (operator) => operator.setLimits(request));
}

export function suspendConsumer(consumer: string, options: OverrideOptions): Promise<void> {
  return change(options, (operator) => operator.suspendConsumer({ consumer, ...termsOf(options) }));
}

export function restoreLimits(
  consumer: string,
  options: WriteOptions & { group?: string; id?: string; suspension?: boolean },
): Promise<void> {
  const { group, id, suspension: onlySuspension, reason, dryRun } = options;
  return change(options, (operator) => operator.restoreLimits({ consumer, group, id, onlySuspension, reason, dryRun }));
}

function termsOf({ from, to, for: forSeconds, force, reason, dryRun }: OverrideOptions) {
  return { fromDate: from, toDate: to, forSeconds, force, reason, dryRun };
}

async function change(options: WriteOptions, call: (operator: Operator) => Promise<OverridesChanged>): Promise<void> {
  show(options, OverridesChangedSchema, await withOperator(options, call), ({ added, removed, effect, ...rest }) => {
    print(summaryOf("Overrides", { added: added.length, removed: removed.length }, rest.dryRun));
    for (const [heading, overrides] of Object.entries({ "Added:": added, "Removed:": removed })) {
      if (overrides.length === 0) continue;
      print("", heading);
      printOverrides(overrides);
    }
    print("");
    printEffects(effect ? [effect] : []);
    printNotes(rest.notes);
  });
}
