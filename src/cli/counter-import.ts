import { CountersImportedSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type Operator, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print, printTable } from "./output.js";
import { showProgress } from "./progress.js";
import { timeText } from "./tables.js";

export async function importCounters(consumers: string[], options: WriteOptions): Promise<void> {
  const { reason, dryRun } = options;
  // With no deadline, since the time grows with the number of Consumers.
  const run = (operator: Operator): ReturnType<Operator["importCounters"]> =>
    operator.importCounters({ consumers, reason, dryRun }, { timeoutMs: 0 });
  const endProgress = showProgress(() => ({ share: undefined, text: "Reading OBP's counters" }));
  const answer = await withOperator(options, run).finally(endProgress);
  show(options, CountersImportedSchema, answer, ({ consumersRead, raisedCount, raised }) => {
    if (raised.length > 0) {
      printTable(
        ["CONSUMER", "PERIOD", "BEFORE", "AFTER", "ENDS"],
        raised.map((row) => [row.consumerId, row.period, `${row.before}`, `${row.after}`, timeText(row.endsAt)]),
      );
      print(...(raisedCount > raised.length ? [`and ${raisedCount - raised.length} more`] : []), "");
    }
    const what = dryRun ? "Dry run. Windows that would be raised" : "Windows raised";
    print(`${what}: ${raisedCount}. Consumers read: ${consumersRead}.`);
  });
}
