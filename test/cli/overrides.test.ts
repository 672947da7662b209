import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { HOUR } from "../../src/policy/periods.js";
import { statuses, times } from "../harness/http.js";
import { runCli } from "../harness/limiter.js";
import { askOperator } from "../harness/operator.js";
import { BANKS } from "../harness/stack.js";
import { startStack, useStack } from "../harness/use-stack.js";

const PAY = "/obp/v6.0.0/pay";
const saying = (...texts) => expect.arrayContaining(texts.map((text) => expect.stringContaining(text)));
const inHours = (hours) => new Date(Date.now() + hours * HOUR.ms).toISOString();

describe("overrides", () => {
  const stack = useStack({
    replicas: 2,
    settings: { rate_limiting_per_minute: 50, routes_file: "routes.yaml", "groups.payments": { per_minute: 5 } },
    prepare: ({ folder }) =>
      writeFileSync(join(folder, "routes.yaml"), `routes: [{ path: ${PAY}, group: payments, exempt: true }]`),
  });
  const ask = (method, body) => askOperator(stack.limiter, method, body);
  const pay = ({ headers }) => stack.call(PAY, { headers });
  const onBoth = (call, answer) =>
    expect.poll(() => times(2, () => call()), { timeout: 1000, interval: 100 }).toMatchObject([answer, answer]);

  test("set lowers what the records grant on every replica, all reports agree, and restore undoes it", async () => {
    const consumer = stack.consumer();
    const { id } = consumer;
    await ask("AddRecord", { consumer: id, limits: { minute: 600, day: 9000 } });
    expect(await ask("SetLimits", { consumer: id, limits: { minute: 1 }, dry_run: true })).toMatchObject({
      added: [{}],
    });
    const { stdout } = await stack.limiter.cli("limits", "set", id, "--per-minute", "100", "--reason", "retry storm");
    expect(stdout).toMatch(/before +- +600 +- +9000 .*\n +after +- +100 +- +9000 /);
    await onBoth(consumer.call, { limit: 100 });

    expect((await stack.limiter.cli("limits", "show", id)).stdout).toMatch(/100 per minute .* restored .* retry storm/);
    const headers = [`DirectLogin: ${consumer.headers.DirectLogin}`];
    const { windows } = await ask("Explain", { method: "GET", path: BANKS, headers, from: "192.0.2.1" });
    expect(windows).toContainEqual(expect.objectContaining({ period: "minute", limit: 100 }));
    const admin = stack.userWith(["CanGetRateLimits"]);
    for (const hour of ["", `/${inHours(0).slice(0, 13).replace("T", "-")}`]) {
      const { json } = await admin(`GET v6.0.0/management/consumers/${id}/active-rate-limits${hour}`);
      expect(json).toMatchObject({ active_per_minute_rate_limit: 100, active_per_day_rate_limit: 9000 });
    }
    expect((await ask("ListRollbackLosses")).overrides).toMatchObject([{ consumer_id: id }]);
    for (const minute of [900, 600]) {
      const raised = await ask("RaiseLimits", { consumer: id, limits: { minute }, for_seconds: 60, dry_run: true });
      expect(raised.notes).toEqual(saying("has an override per minute"));
    }

    expect(await stack.limiter.json("limits", "restore", id)).toMatchObject({ effect: { after: { minute: 600 } } });
    await onBoth(consumer.call, { limit: 600 });
    expect(stack.events("audit").filter(({ what }) => what === "override")).toMatchObject([
      { why: "retry storm", before: null, after: { consumer_id: id, per_minute_call_limit: 100 } },
      { before: { per_minute_call_limit: 100 }, after: null },
    ]);
  });

  test("a temporary override gives way to the lasting one under it, and one that is wholly replaced goes", async () => {
    const { id: consumer, call } = stack.consumer();
    await ask("SetLimits", { consumer, limits: { minute: 1 } });
    expect(await ask("SetLimits", { consumer, limits: { minute: 200 } })).toMatchObject({
      removed: [{ limits: { minute: 1 } }],
    });
    const temporary = await ask("SetLimits", { consumer, limits: { minute: -1 }, for_seconds: 1.5 });
    expect(temporary).toMatchObject({ removed: [], notes: saying("holds again afterwards") });
    await onBoth(call, { limit: -1 });
    await expect.poll(async () => (await call()).limit, { timeout: 3000, interval: 100 }).toBe(200);
    expect((await ask("ListOverrides", { consumer })).overrides).toMatchObject([{ limits: { minute: 200 } }]);

    await ask("SetLimits", { consumer, limits: { minute: 7 }, from_date: "2040-01-01T10:30", to_date: "2040-01-02" });
    const minuteAt = async (at) => (await ask("GetLimits", { consumer, at })).limits.minute;
    const moments = ["01T10:29", "01T10:30", "02T23:59", "03T00:00"];
    expect(await Promise.all(moments.map((at) => minuteAt(`2040-01-${at}`)))).toEqual([200, 7, 7, 200]);
  });

  test("a suspension holds in groups too, and over a later set, which says so", async () => {
    const partner = stack.consumer("Shady Pay");
    const consumer = partner.id;
    await partner.call();
    await stack.limiter.json("limits", "suspend", "shady pay");
    expect((await ask("SuspendConsumer", { consumer, for_seconds: 60 })).notes).toEqual(saying("suspended already"));
    const limits = { second: -1, minute: 300, hour: -1, day: -1, week: -1, month: -1 };
    expect((await ask("SetLimits", { consumer, limits })).notes).toEqual(saying("is suspended until it is restored"));
    await onBoth(partner.call, { status: 429 });
    await onBoth(() => pay(partner), { status: 429 });
    expect(await ask("GetLimits", { consumer })).toMatchObject({ suspended: true, limits: { minute: 0 } });

    await ask("RestoreLimits", { consumer, only_suspension: true });
    await onBoth(partner.call, { status: 200, limit: 300 });
  });

  test("a group has overrides and counters of its own", async () => {
    const partner = stack.consumer();
    const consumer = partner.id;
    await ask("SetLimits", { consumer, group: "payments", limits: { minute: 2 } });
    await expect
      .poll(async () => (await askOperator(stack.limiters[1], "GetLimits", { consumer })).groups, { timeout: 1000 })
      .toMatchObject([{ group: "payments", limits: { minute: 2 } }]);
    expect(statuses(await times(3, () => pay(partner))).map((status) => status === 429)).toEqual([false, false, true]);
    const { limits, groups } = await ask("GetLimits", { consumer });
    expect([limits.minute, groups[0].counters[1]]).toMatchObject([50, { count: 2, limit: 2 }]);
    await ask("ResetCounters", { consumer });
    expect((await pay(partner)).remaining).toBe(1);

    expect(await ask("RestoreLimits", { consumer })).toMatchObject({ removed: [], notes: saying("--group payments") });
    await ask("RestoreLimits", { consumer, group: "payments" });
    await onBoth(() => pay(partner), { limit: 5 });
  });

  test.each([
    ["SetLimits", { consumer: "c", group: "payment", limits: { day: 1 } }, "did you mean payments?"],
    ["SetLimits", { consumer: "c", force: true }, "at least one period"],
    ["SuspendConsumer", { consumer: "Mispelt App" }, "pass --force"],
    ["SuspendConsumer", { consumer: "Partner 5f2c0a1e-0000-4000-8000-00000000abcd" }, "pass --force"],
    ["SuspendConsumer", { consumer: "c", force: true, to_date: "2020-01-01" }, "ended already"],
    ["SuspendConsumer", { consumer: "c", force: true, to_date: "2090-01-01", for_seconds: 5 }, "not both"],
    ["RestoreLimits", { consumer: "Mispelt App" }, "no record, counter or name"],
  ])("%s refuses %j", async (method, body, cause) => {
    expect((await ask(method, body)).message).toContain(cause);
  });

  test("they are exported and imported with the records, and replayed", async () => {
    const consumer = stack.consumer().id;
    await ask("SuspendConsumer", { consumer, from_date: "2020-01-01", to_date: inHours(5), reason: "=fraud" });
    await ask("SetLimits", { consumer, group: "payments", limits: { day: -1 } });
    const { overrides } = await ask("ListOverrides");
    const file = join(stack.folder, "exported");
    const exportTo = async (...options) => {
      const { stdout } = await stack.limiter.cli("records", "export", ...options);
      writeFileSync(file, stdout);
      return stdout;
    };
    await exportTo("--csv");
    await ask("RestoreLimits", { consumer });
    expect(await stack.limiter.json("records", "import", file)).toMatchObject({
      added: 0,
      updated: 0,
      overrides: { added: 1, updated: 0, unchanged: overrides.length - 1 },
    });
    expect(parse(await exportTo()).overrides).toHaveLength(overrides.length);
    expect((await ask("ListOverrides")).overrides).toEqual(overrides);

    const log = join(stack.folder, "one.log");
    await stack.call(BANKS, {
      headers: {
        DirectLogin: `token=${stack.directory.addToken({ consumer: stack.directory.consumers.get(consumer), user: stack.user })}`,
      },
    });
    const line = async () => (await stack.accessLog(1)).findLast((entry) => JSON.stringify(entry).includes(consumer));
    await expect.poll(line).toBeDefined();
    writeFileSync(log, `${JSON.stringify(await line())}\n`);
    const { stdout } = await runCli(["replay", log, "--config", stack.configFile, "--records", file, "--json"]);
    expect(JSON.parse(stdout)).toMatchObject({ calls: 1, refused: 1 });
  });
});

test("a Consumer can be suspended before the mirror has ever succeeded, by a token that may write", async () => {
  const tokens = [
    { name: "on-call", token: "a-token-that-may-write" },
    { name: "dashboard", token: "a-token-that-only-reads", read_only: true },
  ];
  const stack = await startStack({
    ready: false,
    settings: { "operator.tokens": tokens },
    prepare: (stack) => stack.syncSettings([]),
  });
  const [write, read] = tokens.map(
    ({ token }) =>
      (method, body) =>
        askOperator(stack.limiter, method, body, token),
  );
  expect(await read("GetAccess")).toEqual({ name: "dashboard", read_only: true, has_token: true });
  const { id: consumer } = stack.consumer();
  expect(await read("SuspendConsumer", { consumer })).toMatchObject({ code: "permission_denied" });
  expect(await write("SuspendConsumer", { consumer })).toMatchObject({
    added: [{ created_by: "on-call" }],
    notes: saying("only overrides limit"),
  });
  expect(await read("GetLimits", { consumer })).toMatchObject({
    suspended: true,
    unknown_consumer: false,
    redis_down: false,
  });
});
