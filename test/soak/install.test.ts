import { test } from "vitest";
import { freshClone, INSTALL_MS, installed, tryItOut } from "../harness/newcomer.js";

test("it runs once installed from a git URL", { timeout: INSTALL_MS }, async () => {
  await tryItOut(await installed(`git+file://${await freshClone()}`), "SIGTERM");
});
