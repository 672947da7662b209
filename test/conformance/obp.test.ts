// All that the limiter asks of OBP. The same scenarios run against the sample in both generations, and, through
// `npm run test:obp -- URL`, against a real OBP. Where the two disagree, the sample is wrong.
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { Outage } from "../../src/base/outage.js";
import { adminCredential } from "../../src/cli/obp-access.js";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { callCounters } from "../../src/obp/call-counters.js";
import { ObpNotPrepared } from "../../src/obp/generations.js";
import { IdentityEndpoint } from "../../src/obp/identities/identity-endpoint.js";
import { listConsumers, readFeed, readRecordsOf } from "../../src/obp/records-feed.js";
import { grantScope, scopesOf } from "../../src/obp/scopes.js";
import { SyncSession } from "../../src/obp/sync-session.js";
import { HOUR } from "../../src/policy/periods.js";
import { recordBody, silent, Target } from "./target.js";

const NAMING_SCOPE = "CanGetCurrentConsumer";
const BANKS = "GET v6.0.0/banks";
const realUrl = inject("obpUrl");

async function startSample(sample, generation) {
  const { directory } = await sample.start();
  Object.assign(directory, { generation, allowEntitlementsOrScopes: true });
  directory.limitersOn.consumer = true;
  const { name, password } = directory.addUser("admin", ["CanCreateEntitlementAtAnyBank"]);
  return { kind: "direct_login", username: name, password, consumerKey: directory.addConsumer("admin").key };
}

describe.each(realUrl ? [realUrl] : ["v6", "v7"])("OBP %s", (which) => {
  const sample = new SampleObp();
  const target = new Target();
  const byGeneration = (expected) => expected[target.generation.name];
  const identityRequest = () => `GET ${target.generation.identityPath}`;
  const lookUp = (headers) =>
    new IdentityEndpoint(
      target.obp,
      target.generations,
      target.session,
      new Outage("OBP", silent),
      { note() {} },
      () => {},
    ).lookUp(headers, "192.0.2.1");

  beforeAll(async () => {
    const credential = realUrl ? adminCredential(process.env) : await startSample(sample, which);
    await target.open(realUrl ?? sample.url, credential);
  });
  afterAll(() => Promise.all([target.obp?.close(), sample.stop()]));

  describe("who is calling", () => {
    test("the endpoints of v7 are all there, or all answer 404", async () => {
      for (const path of ["consumers/current/identity", "management/rate-limits", "management/rate-limiter-config"]) {
        expect(await target.admin(`GET v7.0.0/${path}`)).toMatchObject(
          byGeneration({ v6: { status: 404, code: "OBP-10404" }, v7: { status: 200 } }),
        );
      }
    });

    test("a user with no Role is named, on v6 once the Consumer has the Scope", async () => {
      const consumer = await target.newConsumer();
      const caller = await consumer.logIn();
      const named = { kind: "consumer", consumerId: consumer.id };
      const prepared = () => target.generations.requirePrepared(caller.session).catch((error) => error);
      expect(await lookUp(caller.header)).toMatchObject(byGeneration({ v6: { kind: "unnamed" }, v7: named }));
      expect(await prepared()).toEqual(byGeneration({ v6: expect.any(ObpNotPrepared), v7: undefined }));

      await grantScope(target.session, consumer.id, NAMING_SCOPE);
      expect(await lookUp(caller.header), "is allow_entitlements_or_scopes on?").toMatchObject(named);
      expect(await prepared()).toBeUndefined();
      expect((await caller(identityRequest())).json[target.generation.nameField]).toBe(consumer.name);
    });

    test.each([
      ["DirectLogin", "token=nonsense", { v6: 400, v7: 401 }],
      ["Authorization", "Bearer nonsense", { v6: 401, v7: 401 }],
      ["Authorization", "Basic bm86bm8=", { v6: 401, v7: 401 }],
      ["Consent-JWT", "nonsense", { v6: 401, v7: 401 }],
    ])("%s: %s is rejected", async (name, value, statuses) => {
      expect(await lookUp([name, value])).toMatchObject({ kind: "failed", status: byGeneration(statuses) });
    });

    test("a credential that is too long for OBP's server is told from a bad one", async () => {
      const padded = `n=${"a".repeat(130 * 1024)}, ${target.admin.header[1]}`;
      expect(await lookUp(["DirectLogin", padded])).toMatchObject({ kind: "failed", status: 431 });
    });

    test("on v6 the word OAuth selects OAuth 1, even beside a good token", async () => {
      const { status } = await target.call(BANKS, [...target.admin.header, "Authorization", "xOAuthx"]);
      expect(status).toBe(byGeneration({ v6: 500, v7: 200 }));
    });

    test("a session logs in again when its token is refused, and a wrong password gets 401", async () => {
      const consumer = await target.newConsumer();
      const { session } = await consumer.logIn();
      session.token = { ...session.token, header: ["DirectLogin", "token=expired"] };
      expect((await session.get("/obp/v4.0.0/users/current")).status).toBe(200);

      const wrong = { kind: "direct_login", ...(await target.newUser()), password: "wrong", consumerKey: consumer.key };
      await expect(new SyncSession(wrong, target.obp, Date.now).open()).rejects.toThrow("status 401, OBP-20004");
    });
  });

  describe("spellings of a path", () => {
    test.each([".json", ".XML", ".c++", ";jsessionid=1/x", ".json;jsessionid"])("only v6 ignores %s", async (end) => {
      expect((await target.call(`${BANKS}${end}`)).status).toBe(byGeneration({ v6: 200, v7: 404 }));
    });

    test("only v6 ignores a doubled slash", async () => {
      expect((await target.call("GET v6.0.0//banks")).status).toBe(byGeneration({ v6: 200, v7: 404 }));
    });

    test.each([".nosuch", ".a.json", "%2Ejson", ";a=b", "/"])("%s is not ignored", async (end) => {
      expect((await target.call(`${BANKS}${end}`)).status).toBe(404);
    });
  });

  describe("Consumers, Scopes and Roles", () => {
    test("the list pages newest first unless asked otherwise, and holds keys", async () => {
      const [older, newer] = [await target.newConsumer(), await target.newConsumer()];
      const page = async (query) => (await target.admin(`GET v5.1.0/management/consumers?${query}`)).json.consumers;
      expect(await page("limit=1")).toMatchObject([{ consumer_id: newer.id, consumer_key: newer.key }]);
      expect(await page("limit=1&offset=1")).toMatchObject([{ consumer_id: older.id, app_name: older.name }]);
      expect(await page("limit=1&offset=100000000")).toEqual([]);
      expect([...(await listConsumers(target.session))].slice(-2)).toEqual(
        [older, newer].map(({ id, name }) => [id, name]),
      );
    });

    test("a Scope that is granted twice is stored twice", async () => {
      const { id } = await target.newConsumer();
      expect(await scopesOf(target.session, id)).toEqual([]);
      await grantScope(target.session, id, NAMING_SCOPE);
      await grantScope(target.session, id, NAMING_SCOPE);
      expect(await scopesOf(target.session, id)).toEqual(Array(2).fill({ role: NAMING_SCOPE, bank: "" }));
    });

    test("each list needs its own Role, which is checked before the Consumer is looked for", async () => {
      const consumer = await target.newConsumer();
      const roles = ["CanGetConsumers", "CanGetRateLimits", "CanReadCallLimits"];
      const [nobody, sync] = [await consumer.logIn(), await consumer.logIn(await target.newUser(...roles))];
      for (const [request, withRole] of [
        ["GET v5.1.0/management/consumers?limit=1", { status: 200 }],
        [`GET ${consumer.path}/call-counters`, { status: 200 }],
        ["GET v5.1.0/management/consumers/no-such/consumer/rate-limits", { status: 404, code: "OBP-30019" }],
      ]) {
        expect(await nobody(request)).toMatchObject({ status: 403, code: "OBP-20006" });
        expect(await sync(request)).toMatchObject(withRole);
      }
      const { list } = (await sync("GET v4.0.0/users/current")).json.entitlements;
      expect(list.map(({ role_name }) => role_name).sort()).toEqual(roles);
    });
  });

  describe("records", () => {
    test("each of the four writes shows in the Consumer's list at once", async () => {
      const { path, id, addRecord, records } = await target.newConsumer();
      const { rate_limiting_id } = await addRecord({ hour: 100 });
      expect(await records()).toEqual([
        {
          rate_limiting_id,
          ...recordBody({ hour: 100 }),
          created_at: expect.any(String),
          updated_at: expect.any(String),
        },
      ]);
      const record = `${path}/consumer/rate-limits/${rate_limiting_id}`;
      expect((await target.admin(`PUT ${record}`, recordBody({ hour: 200 }))).status).toBe(200);
      expect(await records()).toMatchObject([{ rate_limiting_id, per_hour_call_limit: "200" }]);
      const legacy = `PUT v4.0.0/management/consumers/${id}/consumer/call-limits`;
      expect((await target.admin(legacy, recordBody({ hour: 300 }))).status).toBe(200);
      expect(await records()).toMatchObject([{ rate_limiting_id, per_hour_call_limit: "300" }]);
      expect((await target.admin(`DELETE ${record}`)).status).toBe(204);
      expect(await records()).toEqual([]);
      expect(await readRecordsOf(target.session, "no-such")).toBeUndefined();
    });

    test("only v7 has a feed of every record", async () => {
      const consumer = await target.newConsumer();
      const { rate_limiting_id } = await consumer.addRecord({ day: 7 });
      const feed = [];
      const outcome = await readFeed(target.session, (record) => feed.push(record)).catch(({ status }) => status);
      expect(outcome).toBe(byGeneration({ v6: 404, v7: undefined }));
      const listed = { consumer_id: consumer.id, consumer_name: consumer.name, ...recordBody({ day: 7 }) };
      expect(feed.find((record) => record.rate_limiting_id === rate_limiting_id)).toEqual(
        byGeneration({ v6: undefined, v7: expect.objectContaining(listed) }),
      );
    });

    test("a write to an unknown record fails on v6 alone", async () => {
      const record = `${(await target.newConsumer()).path}/consumer/rate-limits/no-such`;
      expect(await target.admin(`PUT ${record}`, recordBody({}))).toMatchObject(
        byGeneration({ v6: { status: 400, code: "OBP-30023" }, v7: { status: 200 } }),
      );
      expect(await target.admin(`DELETE ${record}`)).toMatchObject(
        byGeneration({ v6: { status: 404, code: "OBP-50005" }, v7: { status: 204 } }),
      );
    });
  });

  describe("its own quota", () => {
    test("it sums records, counts down, refuses with OBP-10018, and reports what it counted", async () => {
      const consumer = await target.newConsumer();
      await consumer.addRecord({ hour: 1 });
      await consumer.addRecord({ hour: 1 });
      const caller = await consumer.logIn();
      expect([await caller(BANKS), await caller(BANKS), await caller(BANKS)]).toMatchObject([
        { status: 200, limit: 2, remaining: 1 },
        { status: 200, limit: 2, remaining: 0 },
        { status: 429, code: "OBP-10018" },
      ]);
      const windows = await callCounters(target.session, consumer.id);
      const hour = windows.find(({ period }) => period === HOUR);
      expect(hour).toMatchObject({ count: 2, resetMs: expect.closeTo(HOUR.ms, -5) });
      expect(windows.some(({ period }) => period.name === "month")).toBe(target.generation.countsEveryPeriod);
    });

    test("a 0 means no limit on v6, and blocks on v7", async () => {
      const consumer = await target.newConsumer();
      await consumer.addRecord({ minute: 0 });
      const { status } = await (await consumer.logIn())(BANKS);
      expect(status).toBe(target.generation.zeroIsUnlimited ? 200 : 429);
    });

    test("a look-up is told of a limit exactly when it is counted", async () => {
      const consumer = await target.newConsumer();
      await consumer.addRecord({ hour: 100 });
      await grantScope(target.session, consumer.id, NAMING_SCOPE);
      const caller = await consumer.logIn();
      const { limit } = await caller(identityRequest());
      expect((await callCounters(target.session, consumer.id)).length > 0).toBe(limit > 0);
      expect((await caller("GET v4.0.0/users/current")).limit).toBe(100);
    });

    test("its reports have the fields into which the limiter writes its figures", async () => {
      const consumer = await target.newConsumer();
      await grantScope(target.session, consumer.id, NAMING_SCOPE);
      const limits = { considered_rate_limit_ids: [], active_per_month_rate_limit: -1 };
      const counters = { per_second: { calls_made: expect.any(Number) } };
      const report = async (path) => (await target.admin(`GET ${consumer.path}${path}`)).json;
      expect(await report("/active-rate-limits")).toMatchObject(limits);
      expect(await report("/active-rate-limits/2030-01-02-03")).toMatchObject({
        active_at_date: "2030-01-02T03:00:00Z",
      });
      expect(await report("/call-counters")).toMatchObject(counters);
      expect(await report("/consumer/call-limits")).toMatchObject({
        per_day_call_limit: "-1",
        current_state: counters,
      });
      expect("call_counters" in (await report(""))).toBe(byGeneration({ v6: false, v7: true }));
      expect((await (await consumer.logIn())("GET v6.0.0/consumers/current")).json).toMatchObject({
        consumer_id: consumer.id,
        active_rate_limits: limits,
        call_counters: counters,
      });
      expect((await target.call("GET v3.1.0/rate-limiting")).json).toMatchObject({ enabled: true, is_active: true });
    });

    test("only v7 keeps penalties", async () => {
      const penalty = { ip_address: "192.0.2.77", per_minute_limit: 0, duration_minutes: 1, reason: "a test" };
      const answers = [
        await target.admin("POST v7.0.0/management/ip-penalties", penalty),
        await target.admin("GET v7.0.0/management/ip-penalties"),
        await target.admin(`DELETE v7.0.0/management/ip-penalties/${penalty.ip_address}`),
      ];
      expect(answers.map(({ status }) => status)).toEqual(byGeneration({ v6: [404, 404, 404], v7: [201, 200, 204] }));
    });
  });
});
