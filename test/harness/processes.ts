import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../../src/base/loops.js";

const atExit = new Set();
process.once("exit", () => {
  for (const cleanUp of atExit) cleanUp();
});

export function scratchFolder() {
  const folder = mkdtempSync(join(process.env.OBP_LIMITER_SCRATCH ?? tmpdir(), "obp-limiter-test-"));
  atExit.add(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Below the range that the system gives to clients, so that none takes it while its server restarts. */
export async function freePort() {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 18_000);
    const server = createServer().listen(port, "127.0.0.1");
    if (await once(server, "listening").catch(() => undefined)) {
      await once(server.close(), "close");
      return port;
    }
  }
}

export async function waitFor(what, condition, timeoutMs = 30_000) {
  await until(condition, AbortSignal.timeout(timeoutMs)).catch((error) => {
    throw error.name === "AbortError" ? new Error(`gave up waiting for ${what}`) : error;
  });
}

/** A program that we started, and all that it has printed. */
export class Child {
  stdout = "";
  stderr = "";

  constructor(command, args, options = {}) {
    this.process = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
    this.process.stdout.on("data", (chunk) => {
      this.stdout += chunk;
    });
    this.process.stderr.on("data", (chunk) => {
      this.stderr += chunk;
    });
    const kill = () => this.process.kill("SIGKILL");
    atExit.add(kill);
    this.exited = once(this.process, "close").then(([code]) => {
      atExit.delete(kill);
      this.hasExited = true;
      return code;
    });
  }

  async printed(pattern, timeoutMs) {
    const seen = () => {
      if (pattern.test(this.stdout)) return true;
      if (this.hasExited) throw new Error(`it exited before printing ${pattern}:\n${this.stdout}${this.stderr}`);
      return false;
    };
    await waitFor(`${this.process.spawnfile} to print ${pattern}`, seen, timeoutMs);
    return pattern.exec(this.stdout);
  }

  stop(signal = "SIGKILL") {
    this.process.kill(signal);
    return this.exited;
  }

  async finished() {
    return { code: await this.exited, stdout: this.stdout, stderr: this.stderr };
  }
}
