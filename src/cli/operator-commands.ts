// The commands that are clients of the operator API.
import { type Command, Option } from "commander";
import { PERIODS } from "../policy/periods.js";
import { between, collect, duration, limit, withExamples } from "./arguments.js";

const CONSUMER = "a Consumer's id or name";
const FORCE = "take a Consumer that is not known as an id";

export function addOperatorCommands(program: Command): void {
  addRecordCommands(program.command("records").description("list and change limit records"));
  addLimitCommands(program.command("limits").description("show, raise, set or suspend a Consumer's limits"));
  const counters = program.command("counters").description("reset a Consumer's counters, or import OBP's");
  write(counters, "import", "raise each window to what OBP's own limiter has counted", "counters import --dry-run")
    .argument("[consumers...]", "ids or names; all if left out")
    .action(async (consumers, options) => (await import("./counter-import.js")).importCounters(consumers, options));
  write(
    counters,
    "reset",
    "start the windows of its quota and of every group afresh",
    "counters reset 'Budget App' --reason 'our outage'",
  )
    .argument("<consumer>", CONSUMER)
    .option("--group <name>", "only this group's")
    .action(async (consumer, options) => (await import("./limits.js")).resetCounters(consumer, options));
  read(program, "consumers", "find Consumers by part of a name", "consumers budget")
    .argument("[search]", "part of a name, or the start of an id")
    .option("--limit <rows>", "the most to show (default: 20)", between(1, 100))
    .action(async (search, options) => (await import("./consumers.js")).listConsumers(search, options));
  addPenaltyCommands(program.command("penalty").description("put addresses under a temporary limit"));
  addUsageCommands(program);

  read(program, "status", "show a replica's stores, settings version, last mirror and fail-opens", "status").action(
    async (options) => (await import("./status.js")).showStatus(options),
  );
  read(program, "top", "show the whole fleet's busiest and most refused callers", "top", "top --minutes 15 --once")
    .option("--minutes <count>", "how far back to look, such as 1, 5 or 15", between(1, 15), 1)
    .option("--limit <rows>", "the length of each list (default: 10, or what fits)", between(1, 100))
    .option("--once", "print once, as it does when the output is not a terminal")
    .action(async (options) => (await import("./top.js")).top(options));
  read(
    program,
    "explain",
    "say what a request would meet, without counting it",
    "explain POST /obp/v6.0.0/users --from 192.0.2.7",
    "explain GET /obp/v6.0.0/banks -H 'DirectLogin: token=...'",
    "explain GET /obp/v6.0.0/banks --consumer 'Budget App'",
  )
    .argument("<method>")
    .argument("<path>")
    .option("-H, --header <header>", '"Name: value"; can be repeated', collect)
    .option("--from <address>", "the address that connects to Envoy", "127.0.0.1")
    .option("--consumer <consumer>", "take the request as this Consumer's, with no credential")
    .option("--body <text>", "for logins that name their account there")
    .action(async (method, path, options) => (await import("./explain.js")).explain(method, path, options));
  read(program, "doctor", "check a deployment, and say what to change", "doctor", "doctor --rollback")
    .option("--rollback", "instead, list what would be lost by going back to OBP's limiters")
    .addOption(new Option("--test-webhook", "instead, post a signed test to notify.webhook_url").conflicts("rollback"))
    .action(async (options) =>
      options.testWebhook
        ? (await import("./usage.js")).testWebhook(options)
        : (await import("./doctor.js")).doctor(options),
    );
}

function addUsageCommands(program: Command): void {
  const withRange = (command: Command): Command =>
    command
      .option("--anonymous", "instead of a Consumer, the calls that had none")
      .option("--month <month>", "such as 2027-01 (default: this month)")
      .option("--from <time>", "a date or a time, in quota.time_zone unless it has an offset")
      .option("--to <time>", "the same; a date takes in that whole day (default: now)");
  withRange(
    read(
      program,
      "usage",
      "show the calls that were served and refused",
      "usage 'Budget App' --by hour",
      "usage --month 2027-01 --csv > january.csv",
    ),
  )
    .argument("[consumer]", `${CONSUMER}; all of them if left out`)
    .option("--by <period>", "hour, day or month (default: day for one Consumer, month for all)")
    .addOption(new Option("--csv", "print CSV, for a spreadsheet").conflicts("json"))
    .action(async (consumer, options) => (await import("./usage.js")).showUsage(consumer, options));
  withRange(read(program, "refusals", "list when a Consumer was refused, and by which limit", "refusals 'Budget App'"))
    .argument("[consumer]", CONSUMER)
    .action(async (consumer, options) => (await import("./usage.js")).showRefusals(consumer, options));
}

function addRecordCommands(records: Command): void {
  const load = (): Promise<typeof import("./records.js")> => import("./records.js");
  read(
    records,
    "list",
    "list records, OBP's and local ones",
    "records list",
    "records list 'Budget App' --source local",
  )
    .argument("[consumer]", CONSUMER)
    .addOption(new Option("--source <owner>", "only this owner's").choices(["obp", "local"]))
    .action(async (consumer, options) => (await load()).listRecords(consumer, options));
  withDates(
    withLimits(
      write(
        records,
        "add",
        "add a local record; a period left out has no limit",
        "records add 'Budget App' --per-minute 600 --to 2027-06-30",
      ),
    ),
  )
    .argument("<consumer>", CONSUMER)
    .option("--id <id>", "its rate_limiting_id; a new UUID if left out")
    .option("--force", FORCE)
    .action(async (consumer, options) => (await load()).addRecord(consumer, options));
  withDates(
    withLimits(
      write(
        records,
        "update",
        "change a local record; what is left out stays",
        "records update spring-campaign --per-day 50000 --dry-run",
      ),
    ),
  )
    .argument("<id>", "its rate_limiting_id")
    .action(async (id, options) => (await load()).updateRecord(id, options));
  write(records, "remove", "remove a local record", "records remove spring-campaign --reason 'campaign over'")
    .argument("<id>", "its rate_limiting_id")
    .action(async (id, options) => (await load()).removeRecord(id, options));
  write(
    records,
    "import",
    "add or replace local records and overrides from a file that is checked whole first",
    "records import records.yaml --dry-run",
    "records import limits.csv",
  )
    .argument("<file>", "YAML, JSON or CSV; /dev/stdin for standard input")
    .option("--force", "take Consumers that are not known as ids")
    .action(async (file, options) => (await import("./record-files.js")).importRecords(file, options));
  read(
    records,
    "export",
    "print the local records and the overrides as YAML, for import",
    "records export > records.yaml",
    "records export --all --json",
    "records export --csv > limits.csv",
  )
    .option("--all", "OBP's records too")
    .addOption(new Option("--csv", "print CSV, for a spreadsheet").conflicts("json"))
    .action(async (options) => (await import("./record-files.js")).exportRecords(options));
}

function addLimitCommands(limits: Command): void {
  read(limits, "near", "list Consumers by the share of a limit that they have used", "limits near --at-least 80")
    .option("--at-least <percent>", "leave out those that have used less", between(0, 100), 0)
    .option("--limit <rows>", "the length of the list", between(1, 1000), 20)
    .action(async (options) => (await import("./usage.js")).showNearLimits(options));
  read(
    limits,
    "show",
    "show active limits, the records and overrides behind them, and counters",
    "limits show 'Budget App'",
    "limits show 'Budget App' --at 2027-12-31-13",
  )
    .argument("<consumer>", CONSUMER)
    .option("--at <hour>", "a UTC hour, as YYYY-MM-DD-HH")
    .action(async (consumer, options) => (await import("./limits.js")).showLimits(consumer, options));
  withLimits(
    write(
      limits,
      "raise",
      "make these the limits for a while, and leave the other periods as they are",
      "limits raise 'Budget App' --per-minute 1000 --for 4h",
    ),
  )
    .argument("<consumer>", CONSUMER)
    .requiredOption("--for <duration>", "such as 30m, 4h or 2d", duration)
    .action(async (consumer, options) => (await import("./limits.js")).raiseLimits(consumer, options));
  addOverrideCommands(limits);
}

function addOverrideCommands(limits: Command): void {
  const load = (): Promise<typeof import("./overrides.js")> => import("./overrides.js");
  const forAWhile = (command: Command): Command =>
    withDates(command)
      .argument("<consumer>", CONSUMER)
      .addOption(
        new Option("--for <duration>", "such as 30m, 4h or 2d; with no end, it lasts until restored")
          .argParser(duration)
          .conflicts("to"),
      )
      .option("--force", FORCE);
  forAWhile(
    withLimits(
      write(
        limits,
        "set",
        "replace these limits, whatever the records add up to",
        "limits set 'Budget App' --per-minute 10 --for 2h --reason 'retry storm'",
        "limits set 'Budget App' --group payments --per-day -1",
      ),
    ),
  )
    .option("--group <name>", "replace its limits in this group, not its quota")
    .action(async (consumer, options) => (await load()).setLimits(consumer, options));
  forAWhile(
    write(limits, "suspend", "refuse a Consumer's calls", "limits suspend 'Budget App' --reason 'suspected fraud'"),
  ).action(async (consumer, options) => (await load()).suspendConsumer(consumer, options));
  write(
    limits,
    "restore",
    "lift a Consumer's suspension, and remove the overrides of its quota",
    "limits restore 'Budget App'",
    "limits restore 'Budget App' --group payments",
  )
    .argument("<consumer>", CONSUMER)
    .option("--group <name>", "instead, remove its overrides in this group")
    .option("--suspension", "only lift the suspension")
    .option("--id <id>", "only remove this override")
    .action(async (consumer, options) => (await load()).restoreLimits(consumer, options));
  read(limits, "overrides", "list the overrides and suspensions that have not ended", "limits overrides")
    .argument("[consumer]", CONSUMER)
    .action(async (consumer, options) => (await load()).listOverrides(consumer, options));
}

function addPenaltyCommands(penalty: Command): void {
  const load = (): Promise<typeof import("./penalties.js")> => import("./penalties.js");
  withRanges(
    write(
      penalty,
      "add",
      "limit addresses on every endpoint",
      "penalty add 192.0.2.7 --per-minute 0 --for 1h --reason scan",
      "penalty add --file botnet.txt --per-minute 10 --for 1d",
    ),
  )
    .requiredOption("--per-minute <calls>", "0 refuses every call", limit)
    .requiredOption("--for <duration>", "such as 30m, 4h or 2d", duration)
    .option("--force", "even on a very wide, private or loopback range, or a trusted proxy")
    .option("--replace", "even if that loosens or shortens a penalty in force")
    .action(async (ranges, options) => (await load()).addPenalties(ranges, options));
  read(penalty, "list", "list the penalties in force", "penalty list", "penalty list 198.51.100.7")
    .argument("[search]", "an address, a range, or part of a reason")
    .action(async (search, options) => (await load()).listPenalties(search, options));
  withRanges(write(penalty, "remove", "lift penalties", "penalty remove 192.0.2.7 198.51.100.0/24")).action(
    async (ranges, options) => (await load()).removePenalties(ranges, options),
  );
}

function read(parent: Command, name: string, description: string, ...examples: string[]): Command {
  return withExamples(parent.command(name).description(description), ...examples)
    .optionsGroup("Connection and output:")
    .addOption(new Option("--url <url>", "the operator API (default: http://127.0.0.1:8082)").env("OBP_LIMITER_URL"))
    .addOption(new Option("--token <token>", "one of operator.tokens").env("OBP_LIMITER_TOKEN"))
    .addOption(new Option("--ca-file <file>", "the authority of its TLS certificate").env("OBP_LIMITER_CA_FILE"))
    .option("--config <file>", "settings to take operator.listen from")
    .option("--json", "print JSON")
    .optionsGroup("Options:");
}

function write(parent: Command, name: string, description: string, ...examples: string[]): Command {
  return read(parent, name, description, ...examples)
    .option("--dry-run", "say what would change, and change nothing")
    .option("--reason <text>", "why, for the audit line");
}

function withLimits(command: Command): Command {
  for (const { name } of PERIODS)
    command.option(`--per-${name} <calls>`, name === "second" ? "-1 for no limit, 0 to block" : "", limit);
  return command;
}

function withDates(command: Command): Command {
  return command
    .option("--from <time>", "ISO 8601, in UTC unless it has a zone")
    .option("--to <time>", "the same; a date alone means that whole day");
}

function withRanges(command: Command): Command {
  return command
    .argument("[ranges...]", "IP addresses or CIDR ranges")
    .option("--file <file>", "more of them: a block list, or a spreadsheet's CSV");
}
