// What usage costs a decision, and how fast a full history answers: npx tsx bench/usage.ts MONGODB_URL
// The database is filled with 400 days of 10,000 Consumers if it has no history yet, which takes some minutes.
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { stringify } from "yaml";
import { iso } from "../src/base/instant.js";
import { Calendar } from "../src/policy/calendar.js";
import { quotaOf } from "../src/policy/counting.js";
import { DAY, HOUR, MONTH, NO_LIMITS } from "../src/policy/periods.js";
import { Warnings } from "../src/replica/usage/warnings.js";
import { openMongo } from "../src/stores/mongo.js";
import { MongoUsage } from "../src/stores/usage/mongo-usage.js";
import { dayPrefix } from "../src/stores/usage/usage-documents.js";
import { UsageMeter } from "../src/stores/usage/usage-meter.js";
import { UsageWriter } from "../src/stores/usage/usage-writer.js";
import { FREE_PORTS, Limiter } from "../test/harness/limiter.js";
import { scratchFolder } from "../test/harness/processes.js";

const [CONSUMERS, DAYS] = [10_000, 400];
const url = process.argv[2];
const mongo = openMongo(url);
if (mongo === undefined) throw new Error("give the URL of a MongoDB database that may be filled");
const days = mongo.db.collection("usage");
const calendar = new Calendar("UTC");
const log = pino({ level: "silent" });
const nameOf = (id) => `Application ${id.slice(0, 8)}`;
const random = (below) => Math.floor(Math.random() * below);

/** Every Consumer calls in every hour, and one hour in fifty has refusals. Three replicas write one day, which is copied. */
async function fill() {
  const store = new MongoUsage(mongo);
  const ids = Array.from({ length: CONSUMERS }, () => randomUUID());
  const day = calendar.spanOf(DAY, Date.now() - DAYS * DAY.ms).start;
  for (let hour = 0; hour < 24; hour++) {
    const rows = ids.map((consumerId) => {
      const served = 1 + random(5000);
      const refused = random(50) === 0 ? { "consumer/minute": 1 + random(100) } : undefined;
      return { consumerId, group: "", served, cost: served, warned: 0, refused };
    });
    const batch = { number: hour + 1, timeZone: "UTC", day, hour: day + hour * HOUR.ms, rows };
    await store.add(`replica-00${hour % 3}`, batch, nameOf);
  }
  for (let copy = day + DAY.ms; copy < day + DAYS * DAY.ms; copy += DAY.ms) {
    const moved = { day: new Date(copy), _id: { $concat: [`${dayPrefix(copy)} UTC  `, "$consumer_id"] } };
    const original = { _id: { $lt: dayPrefix(day + DAY.ms) } };
    const into = { into: "usage", whenMatched: "fail" };
    await days.aggregate([{ $match: original }, { $set: moved }, { $merge: into }]).toArray();
  }
  const writer = { id: "filler", startedAt: day, writtenUntil: Date.now(), stopped: true };
  await store.saveWriter({ ...writer, outages: [], pauses: [], losses: [], erased: [] });
  await mongo.db.admin().command({ fsync: 1 });
}

async function cpuMicroseconds(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

async function measureCounting(ids) {
  const meter = new UsageMeter(() => calendar, Date.now);
  const writer = new UsageWriter(meter, new MongoUsage(mongo), nameOf, log, Date.now);
  const warnings = new Warnings({}, {}, nameOf, log, Date.now);
  warnings.setThresholds([80, 100]);
  const { windows } = quotaOf("served", { ...NO_LIMITS, minute: 1000, day: 100_000, month: 1_000_000 });
  const usages = windows.map((window) => ({ window, count: 1, resetMs: 1000 }));
  const verdict = { kind: "allowed", limiter: "consumer", usages };
  const calls = ids.map((consumerId) => ({ route: {}, findings: { caller: { kind: "consumer", consumerId } } }));
  const order = Array.from({ length: 450_000 }, () => calls[random(calls.length)]);
  const countAll = () => {
    for (const call of order) {
      meter.count(call, verdict);
      warnings.observe(call, verdict);
    }
  };
  const [counting, writing] = [[], []];
  for (let round = 0; round < 7; round++) {
    counting.push((await cpuMicroseconds(countAll)) / order.length);
    writing.push((await cpuMicroseconds(() => writer.flush())) / 1000);
  }
  await writer.close();
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
  console.log(`counting: ${median(counting).toFixed(2)} µs a call; one write: ${median(writing).toFixed(0)} ms of CPU`);
}

async function measureReports(consumer) {
  const file = join(scratchFolder(), "limiter.yaml");
  const settings = { "obp.url": "http://127.0.0.1:1", "obp.sync.enabled": false, "trust.proxy.enabled": false };
  writeFileSync(file, stringify({ ...settings, ...FREE_PORTS, "mongodb.url": url, "usage.retention_days": DAYS + 30 }));
  const limiter = await new Limiter().start(file, { args: ["--embedded"] });
  const peakMb = () =>
    /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${limiter.child.process.pid}/status`, "utf8"))[1] >> 10;
  console.log(`the replica at rest: ${peakMb()} MB`);
  // A month of its own for each, so that none finds its documents in MongoDB's cache.
  const reports = [[consumer], [consumer, "--by", "hour"], [], ["--by", "day"]];
  for (const [index, options] of reports.entries()) {
    const month = iso(Date.now() - (index + 2) * 2 * MONTH.ms).slice(0, 7);
    const startedAt = performance.now();
    const { stdout, stderr, code } = await limiter.cli("usage", ...options, "--month", month, "--csv");
    if (code !== 0) throw new Error(stderr);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(2);
    console.log(
      `usage ${options.join(" ")} --csv: ${stdout.split("\n").length - 2} rows, ${seconds} s, peak ${peakMb()} MB`,
    );
  }
  const startedAt = performance.now();
  const response = await fetch(`http://${limiter.listening.operator}/obp.limiter.v1.UsageService/GetUsageSeries`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ consumer, month: iso(Date.now() - 3 * MONTH.ms).slice(0, 7), by: "hour" }),
  });
  const { points } = await response.json();
  console.log(`GetUsageSeries: ${points.length} hours, ${(performance.now() - startedAt).toFixed(0)} ms`);
  await limiter.stop("SIGINT");
}

await mongo.connect();
if ((await days.estimatedDocumentCount()) === 0) await fill();
const { count, storageSize, totalIndexSize } = await mongo.db.command({ collStats: "usage", scale: 1e6 });
console.log(`${count} documents: ${storageSize} MB on disk, and ${totalIndexSize} MB of indexes`);
const ids = await days.distinct("consumer_id");
await measureCounting(ids);
await measureReports(ids[random(ids.length)]);
await mongo.close();
