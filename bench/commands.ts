// How long operators wait, and how long a client's call waits meanwhile.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ADMIN_ROLES } from "../src/demo/sample-obp/showcase.js";
import { runCli } from "../test/harness/limiter.js";
import { RedisServer } from "../test/harness/servers.js";
import { recordDocument, Stack } from "../test/harness/stack.js";
import { CORES, pin } from "./machine.js";

const SIZES = { small: 10, large: 100_000 };

export async function commands({ mongo }) {
  const rows = new Map();
  for (const [size, count] of Object.entries(SIZES)) {
    const redis = await new RedisServer().start("--appendonly", "yes");
    const stack = await new Stack().start({
      redisUrl: redis.url,
      mongoUrl: mongo.url,
      prepare: (stack) => stack.syncSettings(ADMIN_ROLES),
    });
    for (const { child } of [redis, stack.limiter]) pin(child.process.pid, CORES.measured);
    const { call } = stack.consumer();
    await call();
    for (const [step, run] of stepsFor(stack, count)) {
      process.stderr.write(`${size}: ${step}\n`);
      const { ms, slowestCallMs, ok } = await timeBeside(run, call);
      const { ours, envoys } = await stack.failOpens();
      const { checks = "ok", ...row } = rows.get(step) ?? { step };
      const verdict = ok && ours + envoys === 0 ? checks : "failed";
      rows.set(step, { ...row, [`${size}_ms`]: ms, [`${size}_slowest_call_ms`]: slowestCallMs, checks: verdict });
    }
    await Promise.all([stack.stop(), redis.stop()]);
  }
  return [...rows.values()];
}

async function timeBeside(run, call) {
  let running = true;
  let slowest = 0;
  const calling = (async () => {
    while (running) {
      const sentAt = performance.now();
      await call();
      slowest = Math.max(slowest, performance.now() - sentAt);
      await sleep(5);
    }
  })();
  const startedAt = performance.now();
  const ok = await run();
  const ms = Math.round(performance.now() - startedAt);
  running = false;
  await calling;
  return { ms, slowestCallMs: Math.round(slowest), ok };
}

/** `count` local records, a tenth as many penalties, and ten times as many lines of log. */
function stepsFor(stack, count) {
  const { id } = stack.consumer();
  const [records, addresses] = [join(stack.folder, "records.json"), join(stack.folder, "addresses.txt")];
  writeFileSync(
    records,
    JSON.stringify(Array.from({ length: count }, (_, at) => recordDocument(`c${at}`, { minute: at }))),
  );
  writeFileSync(addresses, Array.from({ length: count / 10 }, (_, at) => `198.18.${at >> 8}.${at & 255}`).join("\n"));
  const log = join(stack.folder, "past.log");
  writeFileSync(log, Array.from({ length: count * 10 }, (_, at) => logLine(at, count)).join("\n"));
  const cli = (name, ...args) => [name, async () => (await stack.limiter.cli(...name.split(" "), ...args)).code === 0];
  const admin = stack.userWith(ADMIN_ROLES);
  const endpoint = (method, path, body) => [
    `${method} ${path.replace(id, "C")}`,
    async () => (await admin(`${method} v7.0.0/management/${path}`, body)).status < 300,
  ];
  const terms = {
    ...recordDocument(id, { day: 5 }),
    from_date: "2020-01-01T00:00:00Z",
    to_date: "2100-01-01T00:00:00Z",
  };
  return [
    cli("records import", records, "--force"),
    cli("records list"),
    cli("records export"),
    cli("records add", id, "--id", "r", "--per-day", "5"),
    cli("records update", "r", "--per-day", "6"),
    cli("limits show", id),
    cli("limits raise", id, "--per-day", "9", "--for", "1h"),
    cli("records remove", "r"),
    cli("limits set", id, "--per-day", "1000000", "--for", "1h"),
    cli("limits suspend", "c1"),
    cli("limits overrides"),
    cli("limits restore", "c1"),
    cli("limits near"),
    cli("usage"),
    cli("refusals", id),
    cli("counters reset", id),
    cli("penalty add", "--file", addresses, "--per-minute", "0", "--for", "1h"),
    cli("penalty list"),
    endpoint("GET", "ip-penalties"),
    endpoint("POST", "ip-penalties", {
      ip_address: "192.0.2.1",
      per_minute_limit: 0,
      duration_minutes: 5,
      reason: "bench",
    }),
    cli("penalty remove", "--file", addresses),
    cli("status"),
    cli("top", "--minutes", "15"),
    ["replay", async () => (await runCli(["replay", log, "--records", records])).code === 0],
    cli("explain", "GET", "/obp/v6.0.0/banks"),
    cli("doctor"),
    endpoint("GET", `consumers/${id}/active-rate-limits`),
    endpoint("GET", `consumers/${id}/call-counters`),
    endpoint("GET", "rate-limits"),
    endpoint("POST", `consumers/${id}/consumer/rate-limits`, terms),
  ];
}

/** A hundred calls a second. One in ten is a sign-up, and every caller has an address of its own. */
function logLine(at, consumers) {
  const caller = (at * 7919) % consumers;
  const peer = `10.${caller >> 16}.${(caller >> 8) & 255}.${caller & 255}`;
  const call =
    at % 10
      ? { method: "GET", path: "/obp/v6.0.0/banks", limiter: { verdict: "allowed", consumer: `c${caller}` } }
      : { method: "POST", path: "/obp/v6.0.0/users", limiter: { verdict: "allowed", caller: "anonymous" } };
  return JSON.stringify({
    time: new Date(Date.UTC(2027, 0) + at * 10),
    status: 200,
    flags: "-",
    duration_ms: 12,
    peer,
    forwarded_for: peer,
    request_id: null,
    ...call,
  });
}
