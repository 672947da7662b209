import { expect, test } from "vitest";
import { loadConfig } from "../../src/config/config.js";
import { lineReader } from "../../src/replay/log-formats.js";
import { Replay } from "../../src/replay/replay.js";
import { reportOn } from "../../src/replay/report.js";

const ROUTES = "routes:\n  - { path: /pay, group: payments, cost: 2 }\n  - { path: /dear, cost: 5 }";
const read = lineReader("x-forwarded-for");
const call = (time, limiter, path = "/pay") =>
  read(JSON.stringify({ time: `2027-03-01T${time}Z`, method: "POST", path, status: 201, peer: "192.0.2.1", limiter }));
/** Three in a minute before the hour ends, and two after. */
const TIMES = ["09:58:00", "09:58:10", "09:58:20", "10:01:00", "10:05:00"];
const PAYMENTS = [...TIMES.map((time) => call(time, { consumer: "acme" })), call("10:06:00", { caller: "anonymous" })];

async function replayed(settings, entries = PAYMENTS) {
  const files = { "limiter.yaml": `routes_file: routes.yaml\n${settings}`, "routes.yaml": ROUTES };
  const config = loadConfig({ file: "limiter.yaml", environment: {} }, (file) => files[file]);
  const replay = new Replay(config, { of: () => [] }, false);
  for (const entry of entries) await replay.take(entry);
  const report = reportOn(replay, [], {});
  return { ...report, lowest: Object.fromEntries(report.lowest_limits.map((row) => [row.setting, row.lowest])) };
}

test("a group's refusals and lowest limits count each call at its cost", async () => {
  const report = await replayed("groups.payments: { per_minute: 5, mode: shadow }");
  expect(report.by_group).toMatchObject([{ group: "payments", refused: 1, in_shadow: 1 }]);
  expect(report.lowest_limits).toContainEqual({
    scope: "payments",
    setting: "groups.payments.per_minute",
    current: 5,
    lowest: 6,
    reached_by: "group:payments:consumer:acme",
  });
  expect((await replayed("groups.payments.per_minute: 6")).refused).toBe(0);
  const dear = [call("09:00:00", { caller: "anonymous" }, "/dear")];
  expect((await replayed("", dear)).lowest).toEqual({ user_consumer_limit_anonymous_access: 5 });
});

test.each([
  ["quota.windows: rolling", 10],
  ["quota.windows: calendar", 6],
  ["quota: { windows: calendar, time_zone: Asia/Kolkata }", 10],
])("with %s the lowest limit for an hour is %d", async (windows, lowest) => {
  const at = (limit) => replayed(`${windows}\ngroups.payments.per_hour: ${limit}`);
  expect(await at(lowest)).toMatchObject({ refused: 0, lowest: { "groups.payments.per_hour": lowest } });
  expect((await at(lowest - 1)).by_group).toMatchObject([{ refused: 1, in_shadow: 0 }]);
});

test("calls whose caller the log does not name are not lumped into one caller's group", async () => {
  const report = await replayed(
    "groups.payments.per_minute: 2",
    TIMES.map((time) => call(time)),
  );
  expect(report).toMatchObject({ refused: 0, lowest_limits: [] });
  expect(report.notes).toContainEqual(expect.stringMatching(/^5 calls have no caller/));
});
