import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { BANKS, newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const routesFor = (path) => `routes:\n  - { method: GET, path: "${path}", self_service: own }\n`;

describe("reloading", () => {
  /** As Kubernetes lays out a ConfigMap: the file is a link into `..data`, itself a link that is swapped. */
  let version = 0;
  const swapConfigMap = ({ folder }, text) => {
    mkdirSync(join(folder, `..v${++version}`));
    writeFileSync(join(folder, `..v${version}`, "routes.yaml"), text);
    symlinkSync(`..v${version}`, join(folder, "..data_tmp"));
    renameSync(join(folder, "..data_tmp"), join(folder, "..data"));
    rmSync(join(folder, `..v${version - 1}`), { recursive: true, force: true });
  };
  const stack = useStack({
    prepare(stack) {
      swapConfigMap(stack, routesFor("/first"));
      symlinkSync("..data/routes.yaml", join(stack.folder, "routes.yaml"));
      return { routes_file: "routes.yaml" };
    },
  });
  const routesFile = join(stack.folder, "routes.yaml");
  /** A new scope has the generic limit of 10 a minute, and the anonymous ceiling is 1000. */
  const inScope = (path) => async () => (await stack.call(path, { from: newAddress() })).limit === 10;
  const failures = () => stack.events("reload_failed");

  test("a user's routes add to the built-in ones", async () => {
    expect(await inScope("/first")()).toBe(true);
    expect((await stack.call("/obp/v6.0.0/users", { method: "POST" })).limit).toBe(3);
  });

  test("follows three ConfigMap swaps in a row", async () => {
    for (const path of ["/a", "/b", "/c"]) {
      swapConfigMap(stack, routesFor(path));
      await expect.poll(inScope(path)).toBe(true);
    }
    expect(await inScope("/a")()).toBe(false);
    const [before, after] = ["/first", "/a"].map((path) => [`GET ${path}: self_service own, quota`]);
    expect(stack.events("audit")[0]).toMatchObject({ what: "routes", before, after });
  });

  test("follows a rename, a write in place, and a delete and recreate", async () => {
    writeFileSync(`${routesFile}.new`, routesFor("/renamed"));
    renameSync(`${routesFile}.new`, routesFile);
    await expect.poll(inScope("/renamed")).toBe(true);
    writeFileSync(routesFile, routesFor("/written"));
    await expect.poll(inScope("/written")).toBe(true);
    rmSync(routesFile);
    await expect.poll(() => failures().at(-1)?.msg).toContain("there is no such file");
    expect(await inScope("/written")()).toBe(true);
    writeFileSync(routesFile, routesFor("/recreated"));
    await expect.poll(inScope("/recreated")).toBe(true);
  });

  test("a bad or half-written file changes nothing, and is reported", async () => {
    const before = await stack.metric('reloads_total{result="failed"}');
    for (const [text, cause] of [
      [routesFor("/half").slice(0, -20), /routes.yaml:\d: not valid YAML/],
      ["", /routes.yaml: the file is empty/],
      [routesFor("no-slash"), /routes.yaml:2: path must start with \//],
    ]) {
      writeFileSync(routesFile, text);
      await expect.poll(() => failures().at(-1)?.msg).toMatch(cause);
      expect(await inScope("/recreated")()).toBe(true);
    }
    expect(await stack.metric('reloads_total{result="failed"}')).toBe(before + 3);

    writeFileSync(routesFile, routesFor("/mended"));
    await expect.poll(inScope("/mended")).toBe(true);
    writeFileSync(stack.configFile, stringify(stack.baseSettings).split("\n")[0]);
    await expect.poll(() => failures().at(-1)?.msg).toContain("half-written");
    expect(await inScope("/mended")()).toBe(true);
  });

  test("limits follow the file, counters survive, and each change is audited", async () => {
    const from = newAddress();
    expect((await stack.call(BANKS, { from })).remaining).toBe(999);
    const changes = { user_consumer_limit_anonymous_access: 50, "redis.url": "redis://:new-secret@127.0.0.1:1" };
    writeFileSync(stack.configFile, stringify({ ...stack.baseSettings, ...changes }));
    await expect
      .poll(() => stack.events("audit").filter(({ what }) => what === "setting"))
      .toMatchObject([{ id: "user_consumer_limit_anonymous_access", before: 1000, after: "50" }]);
    expect(await stack.call(BANKS, { from })).toMatchObject({ limit: 50, remaining: 48 });
    await expect.poll(() => stack.events("restart_needed")).toMatchObject([{ setting: "redis.url" }]);
    expect(stack.limiter.child.stdout).not.toContain("new-secret");
  });

  test("builtin: false drops the built-in routes", async () => {
    writeFileSync(routesFile, `builtin: false\n${routesFor("/only")}`);
    await expect.poll(inScope("/only")).toBe(true);
    expect((await stack.call("/obp/v6.0.0/users", { method: "POST", from: newAddress() })).limit).toBe(50);
  });
});
