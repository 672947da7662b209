import { execFileSync } from "node:child_process";
import { Command, Option } from "commander";
import { print, printJson, printTable } from "../src/cli/output.js";
import { MongoServer } from "../test/harness/servers.js";
import { commands } from "./commands.js";
import { exactness, memory, shapes, speed, tail } from "./experiments.js";
import { CORES, MACHINE, pin } from "./machine.js";
import { ours } from "./ours.js";
import { limitador, ratelimit } from "./peers.js";
import { WORKLOADS } from "./workloads.js";

const options = new Command("npm run bench --")
  .description("CPU per decision, service plus Redis. docs/performance.md gives the method.")
  .option("--ratelimit <path>", "envoyproxy/ratelimit's binary, to run beside ours")
  .option("--limitador <path>", "limitador-server's binary, to run beside ours")
  .addOption(new Option("--workloads <names...>").choices(Object.keys(WORKLOADS)).default(["consumers"]))
  .addOption(new Option("--via <ways...>").choices(["direct", "envoy"]).default(["direct"]))
  .option("--callers <counts...>", "calls in flight", [128])
  .option("--all", "every workload, both ways, at 1, 16 and 128 callers")
  .option("--runs <count>", "runs of each contender; 30, or 5 with --tail", Number)
  .option("--seconds <count>", "the length of a run", Number, 0.5)
  .option("--tail <seconds>", "instead, latency through Envoy at a steady 2,000 calls a second; needs wrk", Number)
  .option("--memory <minutes>", "instead, memory under load with 100,000 Consumers", Number)
  .option("--maximum", "with --memory, 500,000 Consumers, of which half call")
  .option("--commands", "instead, the time of each command and management endpoint, with few records and with many")
  .option("--shapes", "instead, the cost of the worst requests that a stranger can send")
  .option("--baseline <folder>", "another checkout of obp-limiter, built, to run beside this one")
  .option("--node <path>", "the Node that runs ours", process.execPath)
  .option("--json", "print JSON")
  .parse()
  .opts();

const plan = options.all
  ? { ...options, workloads: Object.keys(WORKLOADS), via: ["direct", "envoy"], callers: [1, 16, 128] }
  : { ...options, callers: options.callers.map(Number) };
const contenders = [
  ours(options.node),
  options.baseline && ours(options.node, options.baseline),
  options.ratelimit && ratelimit(options.ratelimit),
  options.limitador && limitador(options.limitador),
];

// Exiting ends every program that was started.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
pin(process.pid, CORES.other);
const setup = { contenders: contenders.filter(Boolean), mongo: await new MongoServer().start() };
const tables = {};
if (options.tail) tables.tail = await tail(setup, options.tail, options.runs ?? 5);
else if (options.shapes) tables.shapes = await shapes(setup);
else if (options.commands) tables.commands = await commands(setup);
else if (options.memory) tables.memory = await memory(setup, options.memory, options.maximum);
else Object.assign(tables, { speed: await speed(setup, plan), exactness: await exactness(setup) });
await setup.mongo.stop();

const node = execFileSync(options.node, ["--version"], { encoding: "utf8" }).trim();
if (options.json) printJson({ machine: MACHINE, node, ...tables });
else {
  print(`${MACHINE}, Node ${node}`);
  for (const rows of Object.values(tables)) {
    print("");
    printTable(
      Object.keys(rows[0]),
      rows.map((row) => Object.values(row).map((cell) => `${cell ?? "-"}`)),
    );
  }
}
process.exitCode = Object.values(tables)
  .flat()
  .every(({ checks }) => checks === "ok")
  ? 0
  : 1;
