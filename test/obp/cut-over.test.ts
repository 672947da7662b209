// One cut-over before an OBP of generation v6. Each test starts where the last one ended.
import { expect, test } from "vitest";
import { DAY } from "../../src/policy/periods.js";
import { send } from "../harness/http.js";
import { BANKS } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const SCOPE = "CanGetCurrentConsumer";
const ROLES = ["CanReadCallLimits", "CanGetConsumers", "CanGetRateLimits"];

const stack = useStack({
  ready: false,
  settings: { mode: "shadow" },
  prepare(stack) {
    stack.obp.generation = "v6";
    stack.directory.limitersOn.consumer = true;
    const settings = stack.syncSettings();
    setRoles(...ROLES);
    return settings;
  },
});

function setRoles(...roles) {
  stack.directory.users.get("sync").roles.splice(0, Number.POSITIVE_INFINITY, ...roles);
}

async function operator(method, request = {}) {
  const url = `http://${stack.limiter.listening.operator}/obp.limiter.v1.OperatorService/${method}`;
  const headers = { "content-type": "application/json" };
  return (await fetch(url, { method: "POST", headers, body: JSON.stringify(request) })).json();
}

async function faults() {
  const { findings } = await operator("Diagnose");
  return findings
    .filter(({ result }) => result !== "ok")
    .map(({ result, detail, fix }) => `${result}: ${detail} => ${fix}`);
}

const saying = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test("an OBP that is not prepared gets one message with the choices, and the replica waits for it", async () => {
  const choices = /not prepared.*obp prepare.*upgrade OBP.*use_consumer_limits: false/;
  await expect.poll(() => operator("GetStatus")).toMatchObject({ obp_generation: "v6", waiting_for: saying(choices) });
  expect(await faults()).toContainEqual(expect.stringMatching(choices));

  stack.directory.consumers.get("sync").scopes.push(SCOPE);
  stack.directory.allowEntitlementsOrScopes = true;
  await stack.healthyReplicas(1);
  expect(stack.events("obp_not_prepared")).toMatchObject([{ msg: expect.stringMatching(choices) }]);
});

test("doctor says that look-ups spend no quota only when it has seen that", async () => {
  expect(await faults()).toEqual(saying(/^warning: .*cannot be seen whether look-ups spend it.*a record in OBP/));
  stack.directory.addRecord("sync", { month: 1e9 });
  expect(await faults()).toEqual(saying(/^problem: .*look-ups spend.* => on OBP, add getCurrentConsumer,/));
  stack.directory.excludedFunctions.add("getCurrentConsumer");
  expect(await faults()).toEqual([]);
});

test("doctor wants the sync user to have the Roles of v6, and no more", async () => {
  setRoles();
  expect(await faults()).toEqual(saying(/=> grant the sync user the Roles CanReadCallLimits and CanGetConsumers$/));
  expect((await operator("ImportCounters")).message).toMatch(
    /OBP-20006; grant the sync user the Role CanGetConsumers$/,
  );
  setRoles(...ROLES, "CanCreateScopeAtAnyBank", SCOPE);
  expect(await faults()).toEqual(
    saying(/^warning: .*whether it is prepared => take the Role/, /^problem: .* => take CanCreateScopeAtAnyBank from/),
  );
  setRoles(...ROLES);
  await expect.poll(faults).toEqual([]);
});

test("an import fails when OBP cannot read its own counters", async () => {
  const unavailable = { per_second: { calls_made: 0, reset_in_seconds: 0, status: "REDIS_UNAVAILABLE" } };
  stack.intercept = ({ url }) => (url.endsWith("/call-counters") ? [200, unavailable] : undefined);
  expect(await operator("ImportCounters")).toMatchObject({ message: expect.stringContaining("its own Redis") });
});

test("usage carries over once, and the limiter refuses the very call that OBP would have", async () => {
  const consumer = stack.consumer();
  consumer.scopes.push(SCOPE);
  consumer.counters.month = { calls: 97, endsAt: Date.now() + DAY.ms };
  stack.directory.addRecord(consumer.id, { month: 100 });
  const { headers } = consumer;
  expect(await send(Number(new URL(stack.obp.url).port), BANKS, { headers })).toMatchObject({ remaining: 2 });
  await expect.poll(() => stack.records.countDocuments({ consumer_id: consumer.id })).toBe(1);

  const raised = expect.objectContaining({ consumer_id: consumer.id, period: "month", after: 98 });
  expect((await operator("ImportCounters", { dry_run: true })).raised).toContainEqual(raised);
  expect(await stack.counters(`consumer:${consumer.id}`)).toBeNull();
  expect((await stack.limiter.cli("counters", "import")).stdout).toMatch(new RegExp(`${consumer.id} +month +0 +98 `));

  const key = `${stack.name}:count:consumer:${consumer.id}`;
  const stored = await stack.redis.getBuffer(key);
  expect(await stack.redis.pttl(key)).toBeCloseTo(DAY.ms, -5);
  expect(await operator("ImportCounters", { consumers: [consumer.id] })).toMatchObject({ consumers_read: 1 });
  expect(await stack.redis.getBuffer(key)).toEqual(stored);
  expect(stack.events("audit").filter(({ what, id }) => what === "counters" && id === consumer.id)).toMatchObject([
    { before: { month: 0 }, after: { month: 98 } },
  ]);

  await stack.configure({ mode: "enforce" });
  expect(await faults()).toEqual(saying(/=> on OBP, set use_consumer_limits=false$/));
  stack.directory.limitersOn.consumer = false;
  expect(await faults()).toEqual([]);
  expect([await consumer.call(), await consumer.call(), await consumer.call()]).toMatchObject([
    { status: 200, remaining: 1 },
    { status: 200, remaining: 0 },
    { status: 429 },
  ]);
});

test("with the quota left to OBP, doctor wants it on there, and OBP's reports keep its figures", async () => {
  expect((await stack.limiter.cli("doctor", "--rollback")).stdout).toContain("OBP v6 has no penalties");
  await stack.configure({ mode: "enforce", use_consumer_limits: false });
  expect(await faults()).toEqual(saying(/nothing enforces quotas/));
  stack.directory.limitersOn.consumer = true;
  expect(await faults()).toEqual([]);

  const consumer = stack.consumer();
  consumer.counters.day = { calls: 12, endsAt: Date.now() + DAY.ms };
  const admin = stack.userWith(["CanGetRateLimits"]);
  expect((await admin(`GET v6.0.0/management/consumers/${consumer.id}/call-counters`)).json.per_day.calls_made).toBe(
    12,
  );
  expect((await admin("GET v6.0.0/rate-limiting")).json.enabled).toBe(true);
});

test("an upgrade of OBP is noticed with no restart and no traffic", async () => {
  await stack.configure({ mode: "enforce" });
  stack.obp.generation = "v7";
  await expect.poll(() => operator("GetStatus")).toMatchObject({ obp_generation: "v7" });
});
