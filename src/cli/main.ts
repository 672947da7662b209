#!/usr/bin/env node
// Each command's code is imported when it runs, so that a short command does not wait for the whole service to load.
import { Command } from "commander";
import { causeOf } from "../base/outage.js";
import { PACKAGE } from "../base/package.js";
import { InputError, printable } from "../base/problems.js";
import { CommandError, EXIT, EXIT_CODES_HELP } from "./exit-codes.js";
import { addLocalCommands } from "./local-commands.js";
import { addOperatorCommands } from "./operator-commands.js";

const program = new Command("obp-limiter")
  .description(PACKAGE.description)
  .version(PACKAGE.version)
  .showHelpAfterError("(see --help)")
  .addHelpText("after", EXIT_CODES_HELP)
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.usage));
addLocalCommands(program);
addOperatorCommands(program);

// A reader such as `head` may leave early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : EXIT.failed));

try {
  await program.parseAsync();
} catch (error) {
  const message = error instanceof InputError ? error.message : `obp-limiter: ${causeOf(error)}`;
  process.stderr.write(`${message.split("\n").map(printable).join("\n")}\n`);
  // A start that failed half way may have left sockets open.
  process.exit(error instanceof CommandError ? error.exitCode : EXIT.failed);
}
