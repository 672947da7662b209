import { describe, expect, test } from "vitest";
import { CONSUMERS_PATH, recordsPath } from "../../src/obp/records-feed.js";
import { recordDocument } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const terms = (day) => ({
  ...recordDocument("", { day }),
  from_date: "2020-01-01T00:00:00Z",
  to_date: "2100-01-01T00:00:00Z",
});

describe("the records of a v6 OBP", () => {
  const named = (stack, consumer) => {
    stack.directory.consumers.get(consumer.id).scopes.push("CanGetCurrentConsumer");
    return consumer;
  };
  let zero = {};
  const stack = useStack({
    prepare(stack) {
      stack.obp.generation = "v6";
      stack.directory.allowEntitlementsOrScopes = true;
      zero = named(stack, stack.consumer());
      stack.directory.addRecord(zero.id, { minute: 0, day: 5000 });
      const settings = stack.syncSettings(["CanReadCallLimits", "CanGetConsumers"]);
      named(stack, { id: "sync" });
      return { ...settings, "obp.sync.interval_seconds": 3600 };
    },
  });
  const write = (method, consumer, record, body) =>
    stack.userWith(["CanCreateRateLimits", "CanUpdateRateLimits", "CanDeleteRateLimits"])(
      `${method} v6.0.0/management/consumers/${consumer.id}/consumer/rate-limits${record}`,
      body,
    );

  test("a 0 is no limit in OBP's record, and blocks in a local one", async () => {
    expect(await zero.call()).toMatchObject({ status: 200, limit: 5000 });
    const blocked = named(stack, stack.consumer());
    await stack.limiter.json("records", "add", blocked.id, "--per-day", "0");
    expect((await blocked.call()).status).toBe(429);
  });

  test("a write is followed by one call to OBP, for that Consumer", async () => {
    const consumer = named(stack, stack.consumer());
    stack.seen.length = 0;
    const { json } = await write("POST", consumer, "", terms(7));
    expect((await consumer.call()).limit).toBe(7);
    expect(stack.seen.map(({ url }) => url).filter((url) => url.startsWith(CONSUMERS_PATH))).toEqual([
      recordsPath(consumer.id),
    ]);

    // OBP lets a record be changed under another Consumer's path.
    await write("PUT", zero, `/${json.rate_limiting_id}`, terms(8));
    expect((await consumer.call()).limit).toBe(8);
    await write("DELETE", consumer, `/${json.rate_limiting_id}`);
    expect((await consumer.call()).limit).toBe(-1);
  });

  test("a local record gets 409, and an unknown one OBP's own answer", async () => {
    const consumer = stack.consumer();
    await stack.limiter.json("records", "add", consumer.id, "--id", "ours", "--per-day", "5");
    const statuses = async (id) => [
      (await write("PUT", consumer, `/${id}`, terms(1))).status,
      (await write("DELETE", consumer, `/${id}`)).status,
    ];
    expect(await statuses("ours")).toEqual([409, 409]);
    expect(await statuses("nobodys")).toEqual([400, 404]);
    const path = `v6.0.0/management/consumers/${consumer.id}/consumer/rate-limits/ours`;
    expect((await stack.userWith([])(`DELETE ${path}`)).status).toBe(403);
  });

  test("when OBP is upgraded during a restart, the log and doctor name the Consumers that a 0 now blocks", async () => {
    await stack.limiter.stop();
    stack.obp.generation = "v7";
    const limiter = await stack.addLimiter({ LIMITER_OBP_SYNC_INTERVAL_SECONDS: "1" });
    await expect.poll(() => limiter.events("zero_now_blocks")).toMatchObject([{ consumers: [zero.id] }]);
    await expect.poll(async () => (await limiter.cli("doctor")).stdout).toContain(`no limit blocks ${zero.id}`);
    const stored = JSON.stringify(await stack.records.find().toArray());
    expect(stored + stack.limiter.child.stdout).not.toContain(zero.key);
  });
});
