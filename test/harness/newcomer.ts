// What a newcomer does with the README's first screen.
import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { send, times } from "./http.js";
import { ROOT } from "./limiter.js";
import { Child, scratchFolder } from "./processes.js";

export const run = promisify(execFile);
const READY = /^ready http:\/\/127\.0\.0\.1:(\d+)$/m;
export const INSTALL_MS = 240_000;

export async function portWhenReady(up, timeoutMs) {
  onTestFinished(() => up.stop("SIGTERM"));
  return Number((await up.printed(READY, timeoutMs))[1]);
}

/** What a newcomer does: pastes the first printed curl line until it is refused, then stops the program. */
export async function tryItOut(up, signal, timeoutMs) {
  const port = await portWhenReady(up, timeoutMs);
  const [, name, value, path] = /^curl -i -H '(\w+): (.*)' http:\/\/[^/]+(\S+)$/m.exec(up.stdout);
  const answers = await times(6, () => send(port, path, { headers: { [name]: value } }));
  expect(answers.map(({ status, remaining }) => [status, remaining])).toEqual([
    [200, 4],
    [200, 3],
    [200, 2],
    [200, 1],
    [200, 0],
    [429, 0],
  ]);
  expect(answers[5].message).toMatch(/^OBP-10018: /);
  const [, consoleUrl] = /^Console: (\S+)$/m.exec(up.stdout);
  expect(await (await fetch(consoleUrl)).text()).toContain("<title>obp-limiter</title>");
  expect(await up.stop(signal)).toBe(0);
  await expect(send(port, path)).rejects.toThrow("ECONNREFUSED");
}

/** The files that a clone would have, as a repository of their own. */
export async function freshClone() {
  const folder = scratchFolder();
  const { stdout } = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: ROOT });
  for (const file of stdout.split("\0").filter(Boolean)) cpSync(join(ROOT, file), join(folder, file));
  const git = (...args) =>
    run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd: folder });
  await git("init");
  await git("add", ".");
  await git("commit", "--no-gpg-sign", "-m", "test");
  return folder;
}

export async function installed(source) {
  const folder = scratchFolder();
  await run("npm", ["install", "--prefer-offline", "--prefix", folder, source], { cwd: folder });
  return new Child(join(folder, "node_modules/.bin/obp-limiter"), ["up", "--port", "0"], { cwd: folder });
}
