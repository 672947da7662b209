import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse as parseCsv } from "csv-parse/sync";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { statuses, times } from "../harness/http.js";
import { ROOT } from "../harness/limiter.js";
import { askOperator } from "../harness/operator.js";
import { Child } from "../harness/processes.js";
import { BANKS } from "../harness/stack.js";
import { listUsage } from "../harness/usage.js";
import { useStack } from "../harness/use-stack.js";

const stack = useStack({ settings: { "trust.proxy.enabled": true } });

const ask = (method, body) => askOperator(stack.limiter, method, body);
const from = (address, path = BANKS, options = {}) =>
  stack.call(path, { ...options, headers: { "X-Forwarded-For": address, ...options.headers } });

/** By heading. `step` does the recipe's next code block, and `partner` is a Consumer with 3 calls a minute. */
const RECIPES = {
  async "Stop an attack"(step) {
    await from("203.0.113.66");
    await expect.poll(async () => JSON.stringify(await ask("GetTraffic"))).toContain("203.0.113.66");
    expect(await step()).toContain("203.0.113.66");

    await step();
    expect((await from("203.0.113.66")).message).toContain("OBP-10062");
    expect((await from("198.51.100.7")).message).toContain("OBP-10062");

    await step();
    expect(statuses(await times(21, () => from("192.0.2.1"))).indexOf(429)).toBe(20);
    const signUps = await times(4, () => from("192.0.2.2", "/obp/v6.0.0/users", { method: "POST" }));
    expect(statuses(signUps)).toEqual([201, 201, 201, 429]);

    await step();
    expect(statuses([await from("198.51.100.7"), await from("203.0.113.66")])).toEqual([200, 429]);
  },

  async "Suspend a partner"(step, partner) {
    await step();
    expect((await partner.call()).message).toContain("This Consumer is blocked");
    expect((await stack.call("/obp/v6.0.0/api/tags", { headers: partner.headers })).status).toBe(200);
    await step();
    expect(await partner.call()).toMatchObject({ status: 200, limit: 3 });
  },

  async "Raise a partner's limit"(step, partner) {
    await step();
    expect(await partner.call()).toMatchObject({ status: 200, limit: 1000 });
  },

  async "Protect an endpoint"(step) {
    await step();
    await step();
    expect(await step()).toContain("group payments");
    const { headers, call } = stack.consumer();
    const path = "/obp/v6.0.0/banks/b/accounts/a/owner/transaction-request-types/SEPA/transaction-requests";
    const payments = await times(6, () => stack.call(path, { method: "POST", headers }));
    expect(statuses(payments).indexOf(429)).toBe(5);
    expect((await call()).status).toBe(200);
  },

  async "Answer a billing dispute"(step, partner) {
    await times(4, partner.call);
    const rows = async () => (await listUsage(stack.limiter, { consumer: partner.id })).rows;
    await expect.poll(rows).toMatchObject([{ refused: 2 }]);
    expect(await step()).toMatch(/consumer +3 per minute +2\n/);
    const exported = parseCsv(readFileSync(join(stack.folder, "budget-app.csv")), { bom: true, columns: true });
    expect(exported).toMatchObject([{ consumer_id: partner.id, served: "3", refused: "2" }]);

    await step();
    expect(await partner.call()).toMatchObject({ status: 200, remaining: 2 });
    expect(await rows()).toMatchObject([{ refused: 2 }]);
  },

  async "Explain a 429"(step, partner) {
    const refusal = (await times(3, partner.call)).at(-1);
    const id = refusal.headers["correlation-id"];
    await expect.poll(() => readFileSync(stack.accessLogFile, "utf8")).toContain(id);
    expect(JSON.parse(await step({ CORRELATION_ID: id })).limiter).toMatchObject({
      limiter: "consumer",
      subject: `consumer:${partner.id}`,
      period: "minute",
      limit: "3",
    });
    expect(await step()).toContain(refusal.message);
  },

  async "Exempt the bank's own portal"(step, partner) {
    await step();
    const logIn = (address, username) =>
      from(address, "/my/logins/direct", { method: "POST", headers: { DirectLogin: `username=${username}` } });
    expect(statuses(await times(11, (at) => logIn("10.0.2.18", `user${at}`))).indexOf(429)).toBe(10);
    expect(statuses(await times(11, (at) => logIn("10.0.2.17", `user${at}`)))).not.toContain(429);
    expect(statuses(await times(7, () => logIn("10.0.2.17", "one"))).indexOf(429)).toBe(6);

    const asPortal = () => from("10.0.2.17", BANKS, { headers: partner.headers });
    expect(statuses(await times(3, asPortal))).toEqual([200, 200, 429]);
    await step();
    expect(await asPortal()).toMatchObject({ status: 200, limit: -1 });
  },

  async "Let a partner read its usage when over its quota"(step, partner) {
    const asPartner = stack.userWith(["CanGetCurrentConsumer"], stack.directory.consumers.get(partner.id));
    const current = () => asPartner("GET v6.0.0/consumers/current");
    const usage = () => asPartner(`GET v7.0.0/my/consumers/${partner.id}/usage`);
    await times(2, partner.call);
    expect(statuses([await current(), await usage()])).toEqual([429, 429]);

    await step();
    await step();
    expect((await current()).json.call_counters.per_minute.calls_made).toBe(3);
    expect((await usage()).json.usage.per_minute.calls_made).toBe(3);
    expect(statuses(await times(9, usage)).indexOf(429)).toBe(8);
    expect((await partner.call()).status).toBe(429);
    await ask("SuspendConsumer", { consumer: partner.id });
    expect((await current()).message).toContain("We only allow 0 requests");
  },

  async "Back up and restore"(step, partner) {
    const suspended = stack.consumer();
    await ask("SuspendConsumer", { consumer: suspended.id });
    await step();

    await ask("RemoveRecord", { rateLimitingId: partner.id });
    await ask("RestoreLimits", { consumer: suspended.id });
    expect([await partner.call(), await suspended.call()]).toMatchObject([{ limit: -1 }, { status: 200 }]);
    await step();
    expect([await partner.call(), await suspended.call()]).toMatchObject([{ limit: 3 }, { status: 429 }]);
  },

  async "Take Envoy out again"(step, partner) {
    await ask("SuspendConsumer", { consumer: partner.id });
    expect(await step()).toMatch(new RegExp(`Overrides and suspensions[^]*${partner.id}`));
    await step();
    expect((await partner.call()).status).toBe(200);
  },
};

/** Its first call tells the limiter its name. */
async function newPartner(name) {
  const partner = stack.consumer(name);
  await ask("AddRecord", { consumer: partner.id, rateLimitingId: partner.id, limits: { minute: 3 } });
  expect(await partner.call()).toMatchObject({ status: 200, limit: 3 });
  return partner;
}

async function runShell(commands, env) {
  const script = `obp-limiter() { "${process.execPath}" "${ROOT}dist/cli/main.js" "$@"; }\n${commands}`;
  const { code, stdout, stderr } = await new Child("bash", ["-ec", script], {
    cwd: stack.folder,
    env: { PATH: process.env.PATH, OBP_LIMITER_URL: stack.limiter.listening.operator, ...env },
  }).finished();
  expect(code, `${commands}${stderr}`).toBe(0);
  return stdout;
}

function applyYaml(text) {
  if (text.includes("# limiter.yaml")) return stack.configure(parse(text));
  return writeFileSync(join(stack.folder, "routes.yaml"), text);
}

const sections = readFileSync(`${ROOT}docs/recipes.md`, "utf8").split(/^## /m).slice(1);

for (const [at, section] of sections.entries()) {
  const [heading] = section.split("\n");
  test(heading, async () => {
    await stack.configure({});
    const partner = await newPartner(`Partner ${at}`);
    const text = section
      .replace(/Budget App|Bank Portal/g, partner.name)
      .replaceAll("2027-01", new Date().toISOString().slice(0, 7));
    const blocks = [...text.matchAll(/```(\w+)\n([\s\S]*?)```/g)];
    const step = (env) => {
      const [, language, code] = blocks.shift();
      return language === "yaml" ? applyYaml(code) : runShell(code, env);
    };
    await RECIPES[heading](step, partner);
    expect(blocks, "code blocks that were not run").toEqual([]);
  });
}
