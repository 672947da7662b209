import { createHmac } from "node:crypto";
import { setImmediate as settled } from "node:timers/promises";
import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadConfig } from "../../src/config/config.js";
import { ConsumerNames } from "../../src/obp/identities/consumer-names.js";
import { DAY, HOUR, MINUTE, MONTH } from "../../src/policy/periods.js";
import { ActiveConfig } from "../../src/replica/active-config.js";
import { openUsage } from "../../src/replica/usage/usage.js";
import { Warnings } from "../../src/replica/usage/warnings.js";
import { EmbeddedMarks } from "../../src/stores/counters/embedded-marks.js";
import { EmbeddedNames } from "../../src/stores/names/embedded-names.js";
import { Metrics } from "../../src/telemetry/metrics.js";
import { Webhook } from "../../src/telemetry/webhook.js";
import { callBy, Receiver, refusedBy, served, usageOf } from "../harness/usage.js";

describe("warnings", () => {
  /** Two replicas. It shows both the same verdict, and gives what they warned of. */
  function fleet() {
    let time = 0;
    const now = () => time;
    const marks = new EmbeddedMarks(now);
    const sent = [];
    const replicas = [0, 1].map(
      () => new Warnings(marks, { send: (event) => sent.push(event) }, () => "App", pino({ level: "silent" }), now),
    );
    for (const replica of replicas) replica.setThresholds([100, 80]);
    return async (verdict, { afterMs = 0, call = callBy("a") } = {}) => {
      time += afterMs;
      for (const replica of replicas) replica.observe(call, verdict);
      await settled();
      return sent
        .splice(0)
        .map(({ group, period, threshold_percent }) => `${group ?? "quota"} ${period} ${threshold_percent}`);
    };
  }

  test("each threshold is warned of once a window, even when a count steps over it", async () => {
    const see = fleet();
    const at = (count) => served(usageOf(MINUTE, 10, 10), usageOf(DAY, count, -1), usageOf(MONTH, count, 50));
    expect(await see(at(39))).toEqual([]);
    expect(await see(at(43))).toEqual(["quota month 80"]);
    expect(await see(at(44))).toEqual([]);
    expect(await see(at(50))).toEqual(["quota month 100"]);
    expect(await see(refusedBy(usageOf(MONTH, 50, 50)))).toEqual([]);
    expect(await see(at(60), { afterMs: MONTH.ms })).toEqual(["quota month 80", "quota month 100"]);
  });

  test("a raised limit, and a window that was reset, are warned of anew", async () => {
    const see = fleet();
    expect(await see(served(usageOf(DAY, 8, 10)))).toEqual(["quota day 80"]);
    expect(await see(served(usageOf(DAY, 16, 20)))).toEqual(["quota day 80"]);
    expect(await see(served(usageOf(DAY, 16, 20)), { afterMs: HOUR.ms })).toEqual(["quota day 80"]);
  });

  test("a group's limits are apart from the quota's, and a refusal or a shadow trip is 100%", async () => {
    const see = fleet();
    const [near, group] = [usageOf(HOUR, 8, 10), "payments"];
    expect(await see({ ...served(near), group, groupUsages: [near] })).toEqual(["quota hour 80", "payments hour 80"]);
    expect(await see(refusedBy(near, { group }))).toEqual(["quota hour 100"]);
    const call = callBy("a", {}, { shadowTrip: refusedBy(near, { limiter: "group", group }) });
    expect(await see(served(), { call })).toEqual(["payments hour 100"]);
  });

  test("a call whose headers describe a self-service scope is warned of too", async () => {
    const call = callBy("a", { scope: "signup" }, { quota: served(usageOf(DAY, 8, 10)) });
    expect(await fleet()({ ...served(), limiter: "self_service" }, { call })).toEqual(["quota day 80"]);
  });

  test("a warning has the name that another replica's look-up gave", async () => {
    const [stores, byId, logged] = [new EmbeddedMarks(Date.now), new EmbeddedNames(), []];
    await new ConsumerNames(stores, byId).note("Budget App", "a");
    const needs = {
      config: new ActiveConfig(loadConfig({ environment: {} })),
      consumers: { nameOf: () => undefined },
      names: new ConsumerNames(stores, byId),
      stores,
      metrics: new Metrics(),
      log: pino({}, { write: (line) => logged.push(JSON.parse(line)) }),
    };
    openUsage(needs, AbortSignal.abort()).warnings.observe(callBy("a"), served(usageOf(DAY, 8, 10)));
    await settled();
    expect(logged).toMatchObject([{ event: "quota_warning", consumer_name: "Budget App" }]);
  });

  test("there is none for a limit of 0, an address or another limiter", async () => {
    const see = fleet();
    expect(await see(refusedBy(usageOf(HOUR, 0, 0)))).toEqual([]);
    expect(await see(served(usageOf(HOUR, 9, 10)), { call: callBy(undefined) })).toEqual([]);
    expect(await see({ ...served(usageOf(HOUR, 9, 10)), limiter: "self_service" })).toEqual([]);
  });
});

describe("the webhook", () => {
  const secret = "a-secret-of-some-length";
  async function start(statuses, retryAfterMs) {
    const receiver = Object.assign(await new Receiver().start(), { statuses });
    onTestFinished(() => receiver.stop());
    const url = `http://user:p%40ss@127.0.0.1:${receiver.port}/hidden?key=hidden`;
    const [results, logged] = [[], []];
    const log = pino({}, { write: (line) => logged.push(line) });
    const webhook = new Webhook(
      () => ({ url, secret }),
      (result) => results.push(result),
      log,
      retryAfterMs,
    );
    webhook.send({ text: "ä warning" });
    return { received: receiver.received, webhook, results, logged };
  }

  test("a delivery is signed, and is tried again with the same id", async () => {
    const { received, results } = await start([500, 429], [1, 1, 1]);
    await expect.poll(() => results).toEqual(["delivered"]);
    expect(received).toHaveLength(3);
    const { headers, body, url } = received[2];
    const signed = `${received[0].headers["webhook-id"]}.${headers["webhook-timestamp"]}.${body}`;
    expect(headers["webhook-signature"]).toBe(`v1,${createHmac("sha256", secret).update(signed).digest("base64")}`);
    expect([url, headers.authorization]).toEqual(["/hidden?key=hidden", `Basic ${btoa("user:p@ss")}`]);
  });

  test("no redirect is followed, and giving up is logged without the URL", async () => {
    const { received, results, logged } = await start([307, 307], [1]);
    await expect.poll(() => results).toEqual(["failed"]);
    expect(received.map(({ url }) => url)).not.toContain("/elsewhere");
    expect(logged.join()).toMatch(/webhook_failed.*307/);
    expect(logged.join()).not.toMatch(/hidden|p%40ss/);
  });

  test("a stop gives what is waiting one last attempt", async () => {
    const { received, results, webhook } = await start([503], [HOUR.ms]);
    await expect.poll(() => received.length).toBe(1);
    await webhook.close();
    expect(results).toEqual(["delivered"]);
  });
});
