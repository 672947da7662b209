// Too long for npm test. Each prints what it saw. The limiter runs as in the image.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, constants } from "node:http2";
import { setTimeout as sleep, setImmediate as yieldToEventLoop } from "node:timers/promises";
import { create, toBinary } from "@bufbuild/protobuf";
import { Pool } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { withDeadline } from "../../src/base/deadline.js";
import { frame } from "../../src/base/grpc-frame.js";
import { CheckRequestSchema } from "../../src/gen/envoy/service/auth/v3/check_pb.js";
import { CHECK } from "../harness/grpc.js";
import { atOnce, tally, times } from "../harness/http.js";
import { PLENTY } from "../harness/load.js";
import { findNode24 } from "../harness/programs.js";
import { RedisServer } from "../harness/servers.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

/** The manifests request this much. */
const MAX_MB = 512;

async function start(settings, node) {
  const redis = await forThisTest(new RedisServer()).start();
  const stack = await startStack({
    redisUrl: redis.url,
    node: node ?? (await findNode24()),
    nodeOptions: ["--max-semi-space-size=16"],
    settings: { "trust.proxy.enabled": true, rate_limiting_per_month: PLENTY, ...settings },
    // Envoy answers in OBP's place, which would otherwise set the pace.
    editEnvoy({ static_resources }) {
      const manager = static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
      manager.access_log = [];
      Object.assign(manager.route_config.virtual_hosts[0].routes.at(-1), {
        route: { cluster: "nowhere", cluster_not_found_response_code: "NOT_FOUND" },
      });
      manager.route_config.validate_clusters = false;
    },
  });
  const { pid } = stack.limiter.child.process;
  const peakMb = () => Math.round(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024);
  const series = async () => (await stack.limiter.probe("/metrics")).text.match(/^obp_limiter_/gm).length;
  return { redis, stack, peakMb, series };
}

const SERVED = 404;

/** Gives how many calls got each status. */
async function flood(stack, count, connections, headersOf) {
  const pool = new Pool(`http://127.0.0.1:${stack.envoy.port}`, { connections, localAddress: "127.0.0.2" });
  const statuses = {};
  let sent = 0;
  await atOnce(connections, async () => {
    while (sent < count) {
      const { statusCode, body } = await pool.request({ method: "GET", path: BANKS, headers: headersOf(sent++) });
      await body.dump();
      statuses[statusCode] = (statuses[statusCode] ?? 0) + 1;
    }
  });
  await pool.close();
  return statuses;
}

const addressOf = (at) => `10.${at >> 16}.${(at >> 8) & 255}.${at & 255}`;

test("a million addresses leave memory bounded and the series as they were", async () => {
  const { stack, peakMb, series } = await start();
  const before = await series();
  const from = (at) => ({
    "x-forwarded-for": at % 2 ? addressOf(at) : `2001:db8:${(at >> 16).toString(16)}:${(at & 65_535).toString(16)}::1`,
  });
  expect(await flood(stack, 1_000_000, 128, from)).toEqual({ [SERVED]: 1_000_000 });
  console.log(`peak ${peakMb()} MB; Redis ${/used_memory_human:(\S+)/.exec(await stack.redis.info("memory"))[1]}`);
  expect(await stack.redis.dbsize()).toBeGreaterThanOrEqual(1_000_000);
  expect(peakMb()).toBeLessThan(MAX_MB);
  expect(await series()).toBe(before);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});

test.each([10, 100_000])(
  "100,000 junk tokens from %i addresses cost OBP a bounded number of look-ups",
  async (addresses) => {
    const { stack, peakMb, series } = await start();
    const [before, startedAt] = [await series(), Date.now()];
    let [inFlight, mostInFlight] = [0, 0];
    stack.intercept = (_, response) => {
      mostInFlight = Math.max(mostInFlight, ++inFlight);
      response.once("close", () => inFlight--);
      return sleep(50);
    };
    const junk = (at) => ({
      "x-forwarded-for": addressOf(at % addresses),
      authorization: `Bearer junk-${at}-${"x".repeat(800)}`,
    });
    const statuses = await flood(stack, 100_000, 512, junk);
    const lookUps = await stack.metric("look_ups_total");
    console.log(
      `${lookUps} look-ups, at most ${mostInFlight} at once; peak ${peakMb()} MB;`,
      statuses,
      await stack.failOpens(),
    );
    const minutes = Math.ceil((Date.now() - startedAt) / 60_000);
    expect(lookUps).toBeLessThanOrEqual(Math.min(100_000, minutes * (600 * addresses + 256)));
    expect(mostInFlight).toBeLessThanOrEqual(256);
    expect(peakMb()).toBeLessThan(MAX_MB);
    expect(await series()).toBe(before);
  },
);

test.each([
  ["24", findNode24],
  ["on PATH", () => process.execPath],
])("at four times its capacity, a replica on Node %s works on, Envoy sheds, and both recover", async (_, findNode) => {
  const { stack, peakMb } = await start({}, await findNode());
  const { id, headers, call } = stack.consumer();
  const [warmUp, sample, seconds] = [10_000, 3000, 20];
  await flood(stack, warmUp, 128, () => headers);
  // One machine cannot outrun a replica, so the replica gets a twentieth of the time.
  const limiter = stack.limiter.child.process;
  const throttle = setInterval(() => limiter.kill("SIGCONT") && setTimeout(() => limiter.kill("SIGSTOP"), 5), 100);
  onTestFinished(() => clearInterval(throttle));
  const measuredAt = Date.now();
  await flood(stack, sample, 400, () => headers);
  const capacity = Math.round(sample / ((Date.now() - measuredAt) / 1000));
  const countedBefore = (await stack.counters(`consumer:${id}`)).month;

  const outcomeOf = (status, limit) => (status === 503 ? "shed" : status === SERVED && limit > 0 ? "checked" : status);
  const sessions = Array.from({ length: 100 }, () => connect(`http://127.0.0.1:${stack.envoy.port}`));
  const answers = [];
  const startedAt = Date.now();
  const readiness = sleep(10_000).then(() => withDeadline(stack.limiter.probe("/readyz"), 5000, () => ({})));
  while (answers.length < 4 * capacity * seconds) {
    while (answers.length < Math.min((Date.now() - startedAt) / 1000, seconds) * 4 * capacity) {
      const stream = sessions[answers.length % 100].request({ ":path": BANKS, ...headers }).resume();
      answers.push(once(stream, "response").then(([head]) => outcomeOf(head[":status"], head["x-rate-limit-limit"])));
    }
    await sleep(5);
  }
  // The replica is still throttled. Normal service is back with the first of the calls that are all checked.
  const endedAt = Date.now();
  const later = await atOnce(60, (at) => sleep(at * 100).then(call));
  const recoveredMs = 100 * (1 + later.findLastIndex(({ limit }) => limit !== PLENTY));
  const { checked = 0, shed = 0, [SERVED]: unchecked = 0, ...others } = tally(await Promise.all(answers));
  for (const session of sessions) session.close();
  const counted = (await stack.counters(`consumer:${id}`)).month - countedBefore;
  console.log(
    `4 times ${capacity} a second: ${checked} checked, ${unchecked} unchecked, ${shed} shed, ${counted} counted;`,
    `normal again after ${recoveredMs} ms; peak ${peakMb()} MB;`,
    await stack.failOpens(),
  );
  expect(others).toEqual({});
  // The last calls wait 2 s for their Checks.
  expect(unchecked).toBeLessThanOrEqual(1000 + 200 * ((endedAt - startedAt) / 1000 + 2));
  expect(shed).toBeGreaterThan(0);
  expect(checked).toBeGreaterThan((capacity * seconds) / 4);
  expect(counted).toBeLessThan(1.5 * checked);
  expect(recoveredMs).toBeLessThanOrEqual(3000);
  expect((await readiness).status).toBe(200);
  expect(peakMb()).toBeLessThan(MAX_MB);
});

test("on Node 20, clients that leave in their thousands get nobody past the limiter", async () => {
  const { stack } = await start({ user_consumer_limit_anonymous_access: 0 }, process.execPath);
  const startedAt = Date.now();
  const leaving = times(200, async () => {
    const leaver = connect(`http://127.0.0.1:${stack.envoy.port}`).on("error", () => {});
    await once(leaver, "remoteSettings");
    for (let at = 0; at < 100; at++) leaver.request({ ":path": BANKS }).on("error", () => {});
    await sleep(3);
    leaver.destroy();
  });
  const statuses = await flood(stack, 20_000, 128, () => ({}));
  await leaving;
  const stat = (name) => stack.envoy.stat(`cluster.limiter.${name}`);
  console.log(statuses, `${await stat("upstream_rq_tx_reset")} resets, ${await stat("upstream_cx_total")} connections`);
  expect(statuses[SERVED] ?? 0).toBeLessThanOrEqual(1000 + (200 * (Date.now() - startedAt)) / 1000);
  expect(statuses[429]).toBeGreaterThan(15_000);
});

function checkOn(session, headers = {}) {
  const attributes = { request: { http: { method: "GET", path: BANKS, headers } } };
  const stream = session.request({ ":method": "POST", ":path": CHECK, "content-type": "application/grpc" });
  return stream.end(frame(toBinary(CheckRequestSchema, create(CheckRequestSchema, { attributes })))).resume();
}

const answered = async (stream) => (await once(stream, "trailers"))[0]["grpc-status"];

function sessionTo({ limiter }) {
  const session = connect(`http://${limiter.listening.grpc}`, { maxSessionMemory: 1000 });
  onTestFinished(() => session.destroy());
  return session;
}

test("one connection outlives 5,000 cancelled Checks, 500,000 others, and large ones behind a stalled Redis", async () => {
  const { stack, redis, peakMb } = await start({
    user_consumer_limit_anonymous_access: PLENTY,
    "grpc.max_connection_age_seconds": 3600,
  });
  const session = sessionTo(stack);
  await atOnce(50, () =>
    times(100, async () => {
      const cancelled = checkOn(session);
      await once(cancelled, "finish");
      cancelled.close(constants.NGHTTP2_CANCEL);
      expect(await answered(checkOn(session))).toBe("0");
    }),
  );
  await atOnce(100, () => times(5000, () => answered(checkOn(session))));
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
  redis.signal("SIGSTOP");
  expect(new Set(await atOnce(1000, () => answered(checkOn(session, { cookie: "x".repeat(50_000) }))))).toEqual(
    new Set(["0"]),
  );
  console.log(`peak ${peakMb()} MB`);
  expect(session.closed).toBe(false);
  expect(peakMb()).toBeLessThan(MAX_MB);
});

test("10,000 connections that call and vanish leave nothing behind", async () => {
  const { stack } = await start({ user_consumer_limit_anonymous_access: PLENTY });
  const gauge = async (name) =>
    Number(new RegExp(`^${name} (.*)`, "m").exec((await stack.limiter.probe("/metrics")).text)[1]);
  const files = await gauge("process_open_fds");
  await atOnce(20, () =>
    times(500, async () => {
      const session = connect(`http://${stack.limiter.listening.grpc}`);
      await answered(checkOn(session));
      checkOn(session).on("error", () => {});
      // Node 20 corrupts its heap when a session is destroyed from inside one of its events.
      await yieldToEventLoop();
      session.destroy();
    }),
  );
  await expect.poll(() => gauge("process_open_fds")).toBeLessThan(files + 5);
  console.log(`heap ${Math.round((await gauge("nodejs_heap_size_used_bytes")) / 2 ** 20)} MB`);
  expect(await gauge("nodejs_active_resources_total")).toBeLessThan(50);
});
