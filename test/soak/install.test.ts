import { join } from "node:path";
import { test } from "vitest";
import { freshClone, INSTALL_MS, installed, run, tryItOut } from "../harness/newcomer.js";
import { Child } from "../harness/processes.js";

test("it runs once installed from a git URL", { timeout: INSTALL_MS }, async () => {
  await tryItOut(await installed(`git+file://${await freshClone()}`), "SIGTERM");
});

test("a fresh clone runs with npm start, and its npm pack runs once installed", { timeout: INSTALL_MS }, async () => {
  const cwd = await freshClone();
  await tryItOut(new Child("npm", ["start", "--", "--port", "0"], { cwd }), "SIGTERM", INSTALL_MS);
  const { stdout } = await run("npm", ["pack", "--silent"], { cwd });
  await tryItOut(await installed(join(cwd, stdout.trim().split("\n").at(-1))), "SIGTERM");
});
