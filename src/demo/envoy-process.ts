import { type ChildProcess, spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../base/loops.js";
import type { EnvoyConfig } from "./envoy-config.js";

const OUTPUT_KEPT = 2000;

/** A real Envoy on this machine. */
export class EnvoyProcess {
  /** Resolves when Envoy has ended: with what it last said, unless it was asked to end. */
  readonly ended: Promise<string | undefined>;
  readonly child: ChildProcess;
  port = 0;
  /** The admin interface, as HOST:PORT. */
  admin = "";
  private readonly folder = mkdtempSync(join(tmpdir(), "obp-limiter-"));

  constructor(program: string, config: EnvoyConfig, moreOptions: readonly string[] = []) {
    writeFileSync(join(this.folder, "envoy.json"), JSON.stringify(config));
    writeFileSync(join(this.folder, "admin"), "");
    const files = [
      "--config-path",
      join(this.folder, "envoy.json"),
      "--admin-address-path",
      join(this.folder, "admin"),
    ];
    const options = ["--disable-hot-restart", "--concurrency", "1", "--log-level", "critical", "--log-format", "%v"];
    const child = spawn(program, [...files, ...options, ...moreOptions], { stdio: ["ignore", "ignore", "pipe"] });
    this.child = child;
    let output = "";
    child.stderr.on("data", (chunk) => {
      output = (output + chunk).slice(-OUTPUT_KEPT);
    });
    const killWithUs = (): boolean => child.kill("SIGKILL");
    process.once("exit", killWithUs);
    this.ended = new Promise((resolve) => {
      child.once("error", (error) => resolve(error.message));
      child.once("close", (code, signal) => {
        process.off("exit", killWithUs);
        rmSync(this.folder, { recursive: true, force: true });
        resolve(
          code === 0 || child.killed
            ? undefined
            : output.trim().split("\n").at(-1) || `it ended with ${code ?? signal}`,
        );
      });
    });
  }

  /** Resolves once Envoy is listening, and rejects with the cause if it ends first. */
  async listening(stop: AbortSignal): Promise<void> {
    await until(async () => {
      if (this.child.exitCode !== null || this.child.signalCode !== null) {
        throw new Error(`Envoy did not start: ${(await this.ended) ?? "it was stopped"}`);
      }
      this.admin ||= readFileSync(join(this.folder, "admin"), "utf8").trim();
      return this.admin !== "" && (await this.ask("/ready").catch(() => "")).startsWith("LIVE");
    }, stop);
    this.port = Number(/^obp::.*:(\d+)$/m.exec(await this.ask("/listeners"))?.[1]);
  }

  /** One of Envoy's counters or gauges. */
  async stat(name: string): Promise<number> {
    return Number((await this.ask(`/stats?filter=^${name}$`)).split(": ")[1]);
  }

  async stop(): Promise<void> {
    this.child.kill();
    await this.ended;
  }

  private async ask(path: string): Promise<string> {
    return (await fetch(`http://${this.admin}${path}`)).text();
  }
}
