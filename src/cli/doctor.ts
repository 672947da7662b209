import { DiagnosisSchema, type RollbackLosses, RollbackLossesSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { GENERATIONS, V7 } from "../obp/generations.js";
import { EXIT } from "./exit-codes.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { print } from "./output.js";
import { printOverrides, printPenalties, printRecords } from "./tables.js";

export async function doctor(options: ClientOptions & { rollback?: boolean }): Promise<void> {
  if (options.rollback) {
    show(
      options,
      RollbackLossesSchema,
      await withOperator(options, (operator) => operator.listRollbackLosses({})),
      printLosses,
    );
    return;
  }
  const diagnosis = await withOperator(options, (operator) => operator.diagnose({}));
  show(options, DiagnosisSchema, diagnosis, ({ findings }) => {
    for (const { result, check, detail, fix } of findings) {
      print(`${result.padEnd(8)} ${check}: ${detail}`, ...(fix === undefined ? [] : [`${"".padEnd(8)} Fix: ${fix}`]));
    }
  });
  if (diagnosis.findings.some(({ result }) => result === "problem")) process.exitCode = EXIT.failed;
}

function printLosses({
  recordCount,
  records,
  overrides,
  penalties,
  routes,
  settings,
  obpGeneration,
}: RollbackLosses): void {
  const { name, hasAllLimiters, zeroIsUnlimited } = GENERATIONS.find(({ name }) => name === obpGeneration) ?? V7;
  print("Going back to OBP's limiters would lose every count that was made while they were off.");
  if (!hasAllLimiters) {
    print(
      `OBP ${name} has no penalties, self-service limits, login limits or limit on anonymous calls.`,
      "To keep the first three, set use_consumer_limits: false in place of mode: off.",
    );
  }
  if (recordCount > 0) {
    print(
      "",
      `Local records that have not ended: ${recordCount}. Add them in OBP; \`records export\` prints them all.`,
    );
    printRecords(records);
    if (zeroIsUnlimited) print(`On OBP ${name} a 0 means no limit. To block a Consumer there, disable it.`);
  }
  if (overrides.length > 0) {
    print("", `Overrides and suspensions: ${overrides.length}. OBP has none, so its own records would decide again.`);
    printOverrides(overrides);
  }
  if (penalties.length > 0) {
    const takes = hasAllLimiters ? " It takes single addresses only." : "";
    print("", `Penalties that OBP does not have: ${penalties.length}.${takes}`);
    printPenalties(penalties);
  }
  if (routes.length > 0) print("", "Your routes:", ...routes.map((route) => `  ${route}`));
  if (settings.length > 0) print("", "Settings for which OBP has no prop:", ...settings.map((name) => `  ${name}`));
}
