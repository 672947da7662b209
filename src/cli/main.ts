#!/usr/bin/env node
// Each command's code is imported when it runs, so that a short command does not wait for the whole service to load.
import { readFileSync } from "node:fs";
import { Command, InvalidArgumentError } from "commander";
import { InputError } from "../config/problems.js";
import { causeOf } from "../operator/outage.js";

const { version, description } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
const program = new Command("obp-limiter").description(description).version(version).showHelpAfterError("(see --help)");

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError("Give a number from 0 to 65535.");
  return Number(text);
}

program
  .command("up")
  .description("run the limiter and a real Envoy on loopback, to try them")
  .option("--obp <url>", "your OBP; without one, a sample OBP is started")
  .option("--port <number>", "Envoy's port; 0 picks a free one", port, 8080)
  .option("--config <file>", "the settings")
  .action(async (options) => (await import("./up.js")).up(options));

program
  .command("serve")
  .description("run the limiter alone, beside your own Envoy")
  .option("--config <file>", "the settings; LIMITER_* environment variables override it")
  .option("--embedded", "allow running without Redis or MongoDB, as a single replica")
  .action(async (options) => (await import("./serve.js")).serve(options));

program
  .command("routes")
  .description("print the route table in the order of matching")
  .option("--config <file>", "the settings")
  .option("--json", "print JSON")
  .action(async (options) => (await import("./routes.js")).printRoutes(options));

const config = program.command("config").description("check settings, or make them from OBP's props");

config
  .command("check")
  .description("check the settings and routes, and exit with 1 if anything is wrong")
  .argument("[file]", "the settings")
  .option("--config <file>", "the settings")
  .action(async (file, options) => (await import("./config.js")).checkConfig(file ?? options.config));

config
  .command("import")
  .description("print settings with the effect of an OBP props file, and advice for the cut-over")
  .argument("<props>", "OBP's props file")
  .addHelpText("after", "\nExample:\n  obp-limiter config import default.props > limiter.yaml")
  .action(async (file) => (await import("./config.js")).importConfig(file));

// A reader such as `head` may leave early.
process.stdout.on("error", () => process.exit());

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`${error instanceof InputError ? error.message : `obp-limiter: ${causeOf(error)}`}\n`);
  // A start that failed half way may have left sockets open.
  process.exit(1);
}
