import { rangeToPenalise } from "../base/address-ranges.js";
import { InputError, type Problem } from "../base/problems.js";
import { readText } from "../base/text-file.js";
import {
  PenaltiesAddedSchema,
  PenaltiesRemovedSchema,
  type Penalty,
  PenaltyListSchema,
} from "../gen/obp/limiter/v1/operator_pb.js";
import { EXIT } from "./exit-codes.js";
import { type ClientOptions, show, type WriteOptions, withOperator } from "./operator-client.js";
import { print, remark } from "./output.js";
import { printPenalties } from "./tables.js";

const MAX_SHOWN = 100;

type RangeOptions = WriteOptions & { readonly file?: string };

export async function listPenalties(options: ClientOptions): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.listPenalties({}));
  show(options, PenaltyListSchema, answer, ({ penalties }) =>
    penalties.length > 0 ? printPenalties(penalties) : print("No penalties."),
  );
}

export async function addPenalties(
  named: string[],
  options: RangeOptions & { perMinute: number; for: number; force?: boolean },
): Promise<void> {
  const { perMinute, force, reason, dryRun } = options;
  const request = {
    ranges: withFile(named, options),
    perMinuteLimit: perMinute,
    forSeconds: options.for,
    force,
    reason,
    dryRun,
  };
  const answer = await withOperator(options, (operator) => operator.addPenalties(request));
  show(options, PenaltiesAddedSchema, answer, ({ added, kept, overlapping }) => {
    printSome(dryRun ? "Dry run. Would add" : "Added", added);
    printSome("Penalised already, and left as they are (remove a penalty to change it)", kept);
    printSome("Overlapping. The longest prefix wins, so some addresses get the looser limit", overlapping);
  });
  if (answer.kept.length > 0) process.exitCode = answer.added.length > 0 ? EXIT.incomplete : EXIT.failed;
}

export async function removePenalties(named: string[], options: RangeOptions): Promise<void> {
  const request = { ranges: withFile(named, options), reason: options.reason, dryRun: options.dryRun };
  const answer = await withOperator(options, (operator) => operator.removePenalties(request));
  const inObp = answer.removed.filter((penalty) => penalty.inObp);
  show(options, PenaltiesRemovedSchema, answer, ({ removed, notFound, stillCoveredBy, dryRun }) => {
    printSome(dryRun ? "Dry run. Would remove" : "Removed", removed);
    printSome("Still in force, on a wider range", stillCoveredBy);
    for (const range of notFound.slice(0, MAX_SHOWN)) remark(`${range} has no penalty of its own.`);
  });
  for (const { range } of inObp) {
    remark(
      `OBP still enforces its own copy. Lift it with DELETE /obp/v7.0.0/management/ip-penalties/${encodeURIComponent(range)}`,
    );
  }
  if (answer.removed.length === 0) process.exitCode = EXIT.notFound;
  else if (inObp.length + answer.notFound.length + answer.stillCoveredBy.length > 0) process.exitCode = EXIT.incomplete;
}

/** One to a line, since two could be a network and its mask. `#` starts a comment. */
function withFile(named: readonly string[], { file }: RangeOptions): string[] {
  if (file === undefined) return [...named];
  const problems: Problem[] = [];
  const listed = readText(file)
    .split(/\r\n?|\n/)
    .flatMap((line, at) => {
      // As a spreadsheet saves a column.
      const text = line
        .replace(/#.*/, "")
        .replace(/[,;"']/g, " ")
        .trim();
      const range = rangeToPenalise(text);
      if (text !== "" && typeof range === "string")
        problems.push({ where: `${file}:${at + 1}: ${text.slice(0, 80)}`, message: range });
      return text || [];
    });
  if (listed.length === 0) problems.push({ where: file, message: "it has no addresses" });
  if (problems.length > 0) throw new InputError(problems);
  return [...named, ...listed];
}

function printSome(heading: string, penalties: readonly Penalty[]): void {
  if (penalties.length === 0) return;
  print(
    `${heading}: ${penalties.length}${penalties.length > MAX_SHOWN ? `, of which the first ${MAX_SHOWN} follow` : ""}`,
  );
  printPenalties(penalties.slice(0, MAX_SHOWN));
}
