import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { HOUR } from "../../src/policy/periods.js";
import { statuses, times } from "../harness/http.js";
import { recordDocument } from "../harness/stack.js";
import { listUsage, Receiver, usageApi } from "../harness/usage.js";
import { useStack } from "../harness/use-stack.js";

const PAYMENTS = "/obp/v6.0.0/payments";
const receiver = new Receiver();
beforeAll(() => receiver.start());
afterAll(() => receiver.stop());

let partner;
const stack = useStack({
  settings: { "notify.webhook_secret": "a-secret-of-some-length", "groups.payments.per_day": 100 },
  async prepare(stack) {
    partner = stack.consumer('=Pay, "Fast"');
    await stack.records.insertOne(recordDocument(partner.id, { minute: 600, month: 10 }));
    const routes_file = join(stack.folder, "routes.yaml");
    writeFileSync(routes_file, `routes: [{ path: ${PAYMENTS}, group: payments, cost: 4 }]`);
    return { routes_file, "notify.webhook_url": `${receiver.url}/hook` };
  },
});

test("a Consumer that runs out is warned of, and its history says what was served and refused", async () => {
  const api = usageApi(stack.limiter);
  await times(2, () => stack.call(PAYMENTS, { headers: partner.headers }));
  const nearest = async () => (await api.listNearLimits({ atLeastPercent: 80 })).consumers[0];
  await expect.poll(nearest).toBeDefined();
  const near = await nearest();
  expect(near).toMatchObject({ consumerName: partner.name, group: "", period: "month", count: 8, percent: 80 });
  expect(Date.parse(near.runsOutAt)).toBeLessThan(Date.now() + HOUR.ms);

  expect(statuses(await times(5, () => partner.call()))).toEqual([200, 200, 429, 429, 429]);
  await stack.call();
  await expect
    .poll(() => receiver.json())
    .toMatchObject([
      { event: "quota_warning", consumer_name: partner.name, period: "month", threshold_percent: 80, count: 8 },
      { consumer_id: partner.id, threshold_percent: 100, limit: 10 },
    ]);
  expect(stack.events("quota_warning")).toHaveLength(2);

  await expect.poll(async () => (await listUsage(stack.limiter)).rows).toHaveLength(3);
  const { stdout, stderr } = await stack.limiter.cli("usage", "--csv");
  const start = `${partner.id},"'=Pay, ""Fast""",${new Date().toISOString().slice(0, 7)}`;
  expect(stdout.split("\r\n")).toEqual([
    "\ufeffconsumer_id,consumer_name,period,group,served,refused,cost,warned,refused_by,incomplete",
    expect.stringMatching(/^,\(anonymous\),[\d-]+,,1,0,1,0,,true$/),
    `${start},,2,3,2,0,consumer/month=3,true`,
    `${start},payments,2,0,8,0,,true`,
    "",
  ]);
  expect(stderr).toContain("no replica was keeping usage");
  expect((await stack.limiter.json("usage", partner.name)).rows).toMatchObject([{ refused: 3 }, { cost: 8 }]);
  expect((await stack.limiter.cli("refusals", partner.id)).stdout).toMatch(/consumer +10 per month +3\n/);
  const { points } = await api.getUsageSeries({ consumer: partner.id, by: "month" });
  expect(points).toMatchObject([{ served: 4, cost: 10, refused: 3, limit: 10 }]);
});

test("a group's limit is listed when it is the nearest", async () => {
  const { id, headers } = stack.consumer();
  await stack.call(PAYMENTS, { headers });
  const farthest = async () => (await usageApi(stack.limiter).listNearLimits({})).consumers.at(-1);
  await expect.poll(farthest).toMatchObject({ consumerId: id, group: "payments", period: "day", percent: 4 });
});

test("a misspelt name or month is an error, and not an empty report", async () => {
  await expect(listUsage(stack.limiter, { consumer: "Nobody" })).rejects.toThrow(/not_found.*Nobody/);
  await expect(listUsage(stack.limiter, { month: "January" })).rejects.toThrow(/invalid_argument.*2027-01/);
  await expect(listUsage(stack.limiter, { by: "week" })).rejects.toThrow("by hour, day or month");
});

test("the webhook can be tested", async () => {
  const api = usageApi(stack.limiter);
  receiver.statuses = [401];
  await expect(api.testWebhook({})).rejects.toThrow("the receiver answered 401");
  await api.testWebhook({});
  expect(receiver.json().at(-1)).toMatchObject({ event: "test" });
});

test("a replica that is stopped writes what it had counted", async () => {
  const [leaving] = stack.limiters;
  const { id, call } = stack.consumer();
  await times(3, () => call());
  await leaving.stop("SIGINT");
  const days = await stack.mongo.db().collection("usage").find({ consumer_id: id }).toArray();
  expect(days).toMatchObject([{ total: { served: 3 } }]);
  expect(await stack.mongo.db().collection("usage_writers").findOne()).toMatchObject({ stopped: true });
});
