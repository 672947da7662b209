import type { Command } from "commander";

export function withExamples(command: Command, ...examples: readonly string[]): Command {
  return command.addHelpText(
    "after",
    `\nExamples:\n${examples.map((example) => `  obp-limiter ${example}`).join("\n")}`,
  );
}
