import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recordDocument } from "../harness/stack.js";
import { NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

test("100,000 records import, list and export while every Check is still decided", async () => {
  const stack = await startStack();
  const records = Array.from({ length: 100_000 }, (_, at) => recordDocument(`c${at}`, { minute: at }));
  const file = join(stack.folder, "records.json");
  writeFileSync(file, JSON.stringify(records));
  const { id, call } = stack.consumer();
  let working = true;
  let calls = 0;
  const traffic = (async () => {
    for (; working; calls++) await call();
  })();

  expect(await stack.limiter.json("records", "import", file, "--force")).toMatchObject({ added: 100_000 });
  expect((await stack.limiter.cli("records", "list")).stdout.split("\n")).toHaveLength(100_002);
  expect((await stack.limiter.json("records", "export")).records).toHaveLength(100_000);
  working = false;
  await traffic;
  expect((await stack.counters(`consumer:${id}`)).month).toBe(calls);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  await stack.records.drop();
});
