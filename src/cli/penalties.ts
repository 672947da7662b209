import { ConnectError } from "@connectrpc/connect";
import {
  ForceNeededSchema,
  PenaltiesAddedSchema,
  PenaltiesRemovedSchema,
  type Penalty,
  PenaltyListSchema,
} from "../gen/obp/limiter/v1/operator_pb.js";
import { readBlockList } from "./block-list.js";
import { CommandError, EXIT } from "./exit-codes.js";
import { type ClientOptions, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print, remark } from "./output.js";
import { printPenalties } from "./tables.js";

const MAX_SHOWN = 100;

type RangeOptions = WriteOptions & { readonly file?: string };

export async function listPenalties(search: string | undefined, options: ClientOptions): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.listPenalties({ search }));
  show(options, PenaltyListSchema, answer, ({ penalties }) =>
    penalties.length > 0 ? printPenalties(penalties) : print(search ? "No penalty matches." : "No penalties."),
  );
}

export async function addPenalties(
  named: string[],
  options: RangeOptions & { perMinute: number; for: number; force?: boolean; replace?: boolean },
): Promise<void> {
  const { perMinute, force, replace, reason, dryRun } = options;
  const request = {
    ranges: named,
    blockList: listedIn(options),
    perMinuteLimit: perMinute,
    forSeconds: options.for,
    force,
    replace,
    reason,
    dryRun,
  };
  const answer = await withOperator(options, (operator) => operator.addPenalties(request).catch(suggestForce));
  const { added, changed, kept, skipped, overlapping } = answer;
  show(options, PenaltiesAddedSchema, answer, () => {
    printSome(dryRun ? "Dry run. Would add" : "Added", added);
    printSome(dryRun ? "Dry run. Would renew or change" : "Renewed or changed", changed);
    printSome("Penalised already, more strictly or for longer, and left as they are (--replace changes them)", kept);
    printSome("Overlapping. The longest prefix wins, so some addresses get the looser limit", overlapping);
    for (const { range, risk } of skipped) remark(`Skipped: ${range} ${risk}.`);
    if (skipped.length > 0) remark("Pass --force to penalise the skipped ranges too.");
  });
  if (replace) remarkOnObpsCopies(changed.filter((penalty) => penalty.inObp));
  if (added.length + changed.length === 0) process.exitCode = EXIT.failed;
  else if (kept.length > 0) process.exitCode = EXIT.incomplete;
}

export async function removePenalties(named: string[], options: RangeOptions): Promise<void> {
  const request = { ranges: [...named, ...listedIn(options)], reason: options.reason, dryRun: options.dryRun };
  const answer = await withOperator(options, (operator) => operator.removePenalties(request));
  const inObp = answer.removed.filter((penalty) => penalty.inObp);
  show(options, PenaltiesRemovedSchema, answer, ({ removed, notFound, stillCoveredBy, dryRun }) => {
    printSome(dryRun ? "Dry run. Would remove" : "Removed", removed);
    printSome("Still in force, on a wider range", stillCoveredBy);
    for (const range of notFound.slice(0, MAX_SHOWN)) remark(`${range} has no penalty of its own.`);
  });
  remarkOnObpsCopies(inObp);
  if (answer.removed.length === 0) process.exitCode = EXIT.notFound;
  else if (inObp.length + answer.notFound.length + answer.stillCoveredBy.length > 0) process.exitCode = EXIT.incomplete;
}

function listedIn({ file }: RangeOptions): string[] {
  if (file === undefined) return [];
  const { ranges, headings } = readBlockList(file);
  for (const where of headings.slice(0, MAX_SHOWN)) remark(`${where}: taken as a heading`);
  return ranges;
}

function suggestForce(error: unknown): never {
  if (!(error instanceof ConnectError) || error.findDetails(ForceNeededSchema).length === 0) throw error;
  throw new CommandError(`${error.rawMessage}; pass --force if you mean it`, EXIT.failed);
}

function remarkOnObpsCopies(penalties: readonly Penalty[]): void {
  for (const { range } of penalties) {
    remark(
      `OBP still enforces its own copy. Lift it with DELETE /obp/v7.0.0/management/ip-penalties/${encodeURIComponent(range)}`,
    );
  }
}

function printSome(heading: string, penalties: readonly Penalty[]): void {
  if (penalties.length === 0) return;
  print(
    `${heading}: ${penalties.length}${penalties.length > MAX_SHOWN ? `, of which the first ${MAX_SHOWN} follow` : ""}`,
  );
  printPenalties(penalties.slice(0, MAX_SHOWN));
}
