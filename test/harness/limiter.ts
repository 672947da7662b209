import { fileURLToPath } from "node:url";
import { Child } from "./processes.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The built command, as users run it. */
export function startCli(args, { env = {}, node = process.execPath, nodeOptions = [], cwd, root = ROOT } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("LIMITER_"));
  return new Child(node, [...nodeOptions, `${root}/dist/cli/main.js`, ...args], {
    env: { ...Object.fromEntries(inherited), ...env },
    cwd,
  });
}

export const runCli = (args, options) => startCli(args, options).finished();

export const FREE_PORTS = { "grpc.listen": 0, "management.listen": 0, "operator.listen": 0, "metrics.listen": 0 };

/** One `obp-limiter serve`. */
export class Limiter {
  async start(configFile, options = {}) {
    this.child = startCli(["serve", "--config", configFile, ...(options.args ?? [])], options);
    await this.child.printed(/"event":"listening".*\n/);
    [this.listening] = this.events("listening");
    const address = (name) => ({ host: "127.0.0.1", port: Number(this.listening[name].split(":")[1]) });
    this.addresses = { grpc: address("grpc"), management: address("management"), operator: address("operator") };
    return this;
  }

  ready() {
    return this.child.printed(/"event":"ready"/);
  }

  events(name) {
    const lines = this.child.stdout.split("\n").slice(0, -1);
    return lines.filter((line) => line.includes(`"event":"${name}"`)).map((line) => JSON.parse(line));
  }

  /** An operator's command, against this replica. */
  cli(...args) {
    return runCli(args, { env: { OBP_LIMITER_URL: `http://${this.listening.operator}` } });
  }

  /** The same with --json, for a command that must succeed. */
  async json(...args) {
    const { code, stdout, stderr } = await this.cli(...args, "--json");
    if (code !== 0) throw new Error(`${args.join(" ")} exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  async probe(path) {
    const response = await fetch(`http://${this.listening.metrics}${path}`);
    return { status: response.status, text: await response.text() };
  }

  /** The sum of the series whose name and labels start with `prefix`. */
  async metric(prefix) {
    const lines = (await this.probe("/metrics")).text
      .split("\n")
      .filter((line) => line.startsWith(`obp_limiter_${prefix}`));
    if (lines.length === 0) throw new Error(`there is no metric ${prefix}`);
    return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  stop(signal) {
    return this.child?.stop(signal);
  }
}
