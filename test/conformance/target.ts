import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { parseJson } from "../../src/base/json.js";
import { adminSession } from "../../src/cli/obp-access.js";
import { ObpGeneration } from "../../src/obp/generations.js";
import { firstHeader, ObpClient } from "../../src/obp/obp-client.js";
import { readRecordsOf } from "../../src/obp/records-feed.js";
import { SMALL_ANSWER, SyncSession } from "../../src/obp/sync-session.js";
import { PERIODS } from "../../src/policy/periods.js";

const ADMIN_ROLES = [
  ...["CanCreateConsumer", "CanGetConsumers", "CanCreateScopeAtAnyBank", "CanGetEntitlementsForAnyUserAtAnyBank"],
  ...["CanCreateRateLimits", "CanUpdateRateLimits", "CanDeleteRateLimits", "CanReadCallLimits", "CanGetRateLimits"],
];
const PENALTY_ROLES = ["CanGetConfig", "CanCreateIpPenalty", "CanGetIpPenalties", "CanDeleteIpPenalty"];

export const silent = pino({ enabled: false });

export const recordBody = (limits) => ({
  from_date: "2020-01-01T00:00:00Z",
  to_date: "2099-01-01T00:00:00Z",
  ...Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}_call_limit`, `${limits[name] ?? -1}`])),
});

/** An OBP under test, reached through its API alone. */
export class Target {
  /** The administrator needs CanCreateEntitlementAtAnyBank, and is given the rest. */
  async open(url, credential) {
    this.obp = new ObpClient(url, undefined);
    this.generations = new ObpGeneration(this.obp, silent);
    this.generation = await this.generations.detect();
    this.session = adminSession(credential, this.obp);
    this.admin = await this.callerWith(this.session);
    const { user_id } = (await this.admin("GET v4.0.0/users/current")).json;
    for (const role of [...ADMIN_ROLES, ...(this.generation.hasAllLimiters ? PENALTY_ROLES : [])])
      await this.grant(user_id, role);
    this.user = await this.newUser();
  }

  /** `request` is as in "GET v6.0.0/banks". */
  async call(request, headers = [], body = undefined) {
    const [method, path] = request.split(" ");
    const answer = await this.obp.send({
      ...SMALL_ANSWER,
      method,
      path: path.startsWith("/") ? path : `/obp/${path}`,
      headers: [...headers, "Content-Type", "application/json"],
      body: body && JSON.stringify(body),
    });
    const json = parseJson(answer.body.toString());
    const figure = (name) => Number(firstHeader(answer, `X-Rate-Limit-${name}`) ?? -1);
    const code = /^OBP-\d+/.exec(json?.message)?.[0];
    return { status: answer.status, json, code, limit: figure("Limit"), remaining: figure("Remaining") };
  }

  async callerWith(session) {
    const { header } = await session.open();
    return Object.assign((request, body) => this.call(request, header, body), { header, session });
  }

  async created(request, body) {
    const { status, json } = await this.admin(request, body);
    if (status !== 201) throw new Error(`${request} gave ${status}: ${json?.message}`);
    return json;
  }

  async grant(userId, role_name) {
    await this.created(`POST v4.0.0/users/${userId}/entitlements`, { bank_id: "", role_name }).catch((error) => {
      if (!error.message.includes("OBP-30216")) throw error;
    });
  }

  async newUser(...roles) {
    const login = { username: `test.${randomUUID().slice(0, 8)}`, password: `Aa1!${randomUUID()}` };
    const about = { email: `${login.username}@example.com`, first_name: "Conformance", last_name: "Test" };
    const { user_id } = await this.created("POST v4.0.0/users", { ...login, ...about });
    for (const role of roles) await this.grant(user_id, role);
    return login;
  }

  async newConsumer() {
    const name = `conformance ${randomUUID()}`;
    const { consumer_id: id, consumer_key: key } = await this.created("POST v5.1.0/management/consumers", {
      app_name: name,
      app_type: "Confidential",
      description: "Made by a test",
      developer_email: "developer@example.com",
      company: "Test",
      redirect_url: "https://example.com/",
      enabled: true,
    });
    const path = `v6.0.0/management/consumers/${id}`;
    const addRecord = (limits) => this.created(`POST ${path}/consumer/rate-limits`, recordBody(limits));
    const records = () => readRecordsOf(this.session, id);
    // OBP keeps a Consumer's limits for the rest of the hour, so add its records before this.
    const logIn = (user = this.user) =>
      this.callerWith(new SyncSession({ kind: "direct_login", ...user, consumerKey: key }, this.obp, Date.now));
    return { id, key, name, path, addRecord, records, logIn };
  }
}
