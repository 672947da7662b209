// The commands that run the limiter or work on its files.
import type { Command } from "commander";
import { between, withExamples } from "./arguments.js";

export function addLocalCommands(program: Command): void {
  withExamples(program.command("up"), "up", "up --obp https://obp.example --port 9000")
    .description("run the limiter and a real Envoy on loopback, to try them")
    .option("--obp <url>", "your OBP; without one, a sample OBP is started")
    .option("--port <number>", "Envoy's port; 0 picks a free one", between(0, 65_535), 8080)
    .option("--config <file>", "the settings")
    .action(async (options) => (await import("./up.js")).up(options));

  withExamples(program.command("serve"), "serve --config limiter.yaml")
    .description("run the limiter alone, beside your own Envoy")
    .option("--config <file>", "the settings; LIMITER_* environment variables override it")
    .option("--embedded", "allow running without Redis or MongoDB, as a single replica")
    .action(async (options) => (await import("./serve.js")).serve(options));

  withExamples(program.command("envoy"), "envoy --config limiter.yaml", "envoy --obp https://obp.example --port 9000")
    .description("run the shipped Envoy on loopback, in front of `serve`")
    .option("--config <file>", "the settings of `serve`, which say where it and OBP listen")
    .option("--obp <url>", "OBP, in place of obp.url")
    .option("--port <number>", "Envoy's port; 0 picks a free one", between(0, 65_535), 8080)
    .option("--access-log <file>", "where to append Envoy's access log")
    .action(async (options) => (await import("./envoy.js")).runEnvoy(options));

  withExamples(program.command("sample-obp"), "sample-obp --write-config limiter.yaml")
    .description("run the sample OBP on loopback, to try `serve` and `envoy` with")
    .option("--port <number>", "its port; 0 picks a free one", between(0, 65_535), 8090)
    .option("--write-config <file>", "write settings for it, unless the file exists")
    .action(async (options) => (await import("./sample-obp.js")).runSampleObp(options));

  withSettings(withExamples(program.command("routes"), "routes --config limiter.yaml"))
    .description("print the route table in the order of matching")
    .option("--json", "print JSON")
    .action(async (file, options) => (await import("./routes.js")).printRoutes(file ?? options.config, options));

  withExamples(
    program.command("replay"),
    "replay access.log --config limiter.yaml",
    "replay envoy-*.log.gz --config limiter.yaml --records records.yaml --json",
  )
    .description("run access logs through the limiters, and report who would be refused")
    .argument(
      "<logs...>",
      "of Envoy, a gateway, nginx, Apache or an AWS balancer, plain or gzipped; - for standard input",
    )
    .option("--config <file>", "the settings to try")
    .option("--records <file>", "the Consumers' records, as `records export --all` prints them")
    .option("--log-format <format>", "nginx's log_format string, for a log that is not recognised")
    .option("--assume-anonymous", "apply the anonymous ceiling to calls whose caller the log does not name")
    .option("--limit <rows>", "the length of each table; JSON has every row", between(1, 100_000), 10)
    .option("--json", "print JSON")
    .action(async (logs, options) => (await import("./replay.js")).replayLogs(logs, options));

  const obp = program.command("obp").description("prepare OBP for the limiter");

  withExamples(obp.command("prepare"), "obp prepare --obp https://obp.example --dry-run")
    .summary("let an OBP of generation v6 say who is calling")
    .description(
      "Grant the Scope CanGetCurrentConsumer to every Consumer that lacks it. Your own OBP login is read from " +
        "OBP_ADMIN_USERNAME, OBP_ADMIN_PASSWORD and OBP_ADMIN_CONSUMER_KEY, or from OBP_ADMIN_AUTHORIZATION.",
    )
    .argument("[consumers...]", "Consumers' ids; all if left out")
    .option("--obp <url>", "your OBP; obp.url if left out")
    .option("--config <file>", "the settings")
    .option("--dry-run", "say what would change, and change nothing")
    .action(async (consumers, options) => (await import("./obp-prepare.js")).prepareObp(consumers, options));

  const config = program.command("config").description("check settings, or make them from OBP's props");

  withSettings(withExamples(config.command("check"), "config check limiter.yaml"))
    .description("check the settings and routes, and exit with 1 if anything is wrong")
    .action(async (file, options) => (await import("./config.js")).checkConfig(file ?? options.config));

  withExamples(config.command("import"), "config import default.props obp.env > limiter.yaml")
    .description("print settings with the effect of OBP's props and variables, and advice for the cut-over")
    .argument("<files...>", "props, env files, compose files or Kubernetes manifests; - for standard input")
    .action(async (files) => (await import("./config.js")).importConfig(files));
}

function withSettings(command: Command): Command {
  return command.argument("[file]", "the settings").option("--config <file>", "the same");
}
