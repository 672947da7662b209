import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { folderWith, runCliWith } from "../harness/files.js";
import { FREE_PORTS, Limiter } from "../harness/limiter.js";
import { forThisTest } from "../harness/use-stack.js";

const serve = (settings, ...args) =>
  runCliWith({ "limiter.yaml": settings }, ["serve", "--config", "limiter.yaml", ...args]);

test("a bad setting stops start-up with file, line and cause", async () => {
  expect(await serve("mode: enforce\nobp:\n  ulr: http://obp-api:8080")).toEqual({
    code: 1,
    stdout: "",
    stderr: "limiter.yaml:3: obp.ulr is not a setting; did you mean obp.url?\n",
  });
});

test("serve refuses to guess what would be wrong in silence", async () => {
  const missing = async (...args) => (await serve(...args)).stderr.match(/(?<=^limiter.yaml: )\S+/gm);
  expect(await missing("")).toEqual(["obp.url", "redis.url", "mongodb.url", "trust.proxy.enabled", "obp.sync"]);
  expect(await missing("obp.sync.username: u\nobp.sync.password: p\ntrust.proxy.enabled: false", "--embedded")).toEqual(
    ["obp.sync.consumer_key", "obp.url"],
  );
});

test("serve --embedded runs without stores, also while OBP is down, and ends cleanly on SIGTERM", async () => {
  const obp = await new SampleObp().start();
  await obp.stop();
  const settings = `obp: { url: "${obp.url}", sync.enabled: false }\ntrust.proxy.enabled: false\nshutdown.drain_seconds: 0\n${stringify(FREE_PORTS)}`;
  const file = join(folderWith({ "limiter.yaml": settings }), "limiter.yaml");
  const limiter = await forThisTest(new Limiter()).start(file, { args: ["--embedded"] });
  await limiter.ready();
  expect(await limiter.probe("/healthz")).toEqual({ status: 200, text: "ok\n" });
  expect(await limiter.stop("SIGTERM")).toBe(0);
});
