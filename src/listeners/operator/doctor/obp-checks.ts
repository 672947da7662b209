import { isMapping, type Mapping, mappingsIn } from "../../../base/json.js";
import { type Generation, ObpCannotName, V6 } from "../../../obp/generations.js";
import { firstHeader, jsonOf, type ObpResponse } from "../../../obp/obp-client.js";
import { CONSUMERS_PATH, recordsPath } from "../../../obp/records-feed.js";
import { describeAnswer, SMALL_ANSWER, type SyncSession } from "../../../obp/sync-session.js";
import type { ActiveConfig } from "../../../replica/active-config.js";
import type { Connections } from "../../../replica/health.js";
import { type Finding, ok, problem, warning } from "./finding.js";

const CURRENT_USER = "/obp/v4.0.0/users/current";
const LIMITER_CONFIG = "/obp/v7.0.0/management/rate-limiter-config";
/** OBP checks the Role before it looks for the Consumer, so this tries the Role and costs OBP next to nothing. */
const NOBODYS_RECORDS = recordsPath("obp-limiter-doctor");
const ONE_CONSUMER = `${CONSUMERS_PATH}?limit=1`;
/** Once a Scope is enough by itself, whoever may grant one, or grant that right, may do anything. */
const GRANTING_ROLE = /^CanCreate(Scope|Entitlement)At(Any|One)Bank$/;
const SET_CREDENTIAL = "set an obp.sync credential";
const QUOTA = "use_consumer_limits";
const SWITCHES: Readonly<Record<string, string>> = {
  consumer: QUOTA,
  self_service: "self_service.rate_limit.enabled",
  authentication: "auth.rate_limit.enabled",
};

export async function identityEndpoint(connections: Connections, config: ActiveConfig): Promise<Finding> {
  const { identityEndpoint, generation, obp, records } = connections;
  const { session } = records;
  try {
    await identityEndpoint.probe();
    if (session !== undefined) await generation.requirePrepared(session);
  } catch (error) {
    if (!(error instanceof ObpCannotName)) throw error;
    if (config.rules.consumer.enabled) return problem(error.reason, error.choices);
    return ok(`${error.reason}; that is not needed while the quota is left to OBP`);
  }
  const { name, namingScope } = await generation.get();
  const found = `${obp.origin} is of generation ${name}`;
  if (namingScope === undefined) return ok(`${found}, and says who is calling`);
  if (!config.rules.consumer.enabled) return ok(`${found}, and the quota is left to it`);
  const unseen = `${found}, and it cannot be seen whether it is prepared`;
  if (session === undefined) return warning(unseen, SET_CREDENTIAL);
  if ((await rolesOf(session)).includes(namingScope))
    return warning(unseen, `take the Role ${namingScope} from the sync user, who should be named by the Scope alone`);
  return ok(`${found}, and is prepared to name each Consumer that has the Scope ${namingScope}`);
}

export async function syncRole({ generation, records }: Connections, config: ActiveConfig): Promise<Finding> {
  const { session, mirrorOutage } = records;
  if (session === undefined) {
    if (!config.rules.consumer.enabled) return ok("there is none, and none is needed while the quota is left to OBP");
    return warning("there is no mirror, so OBP's records are not enforced", SET_CREDENTIAL);
  }
  const granting = (await rolesOf(session)).filter((role) => GRANTING_ROLE.test(role));
  if (granting.length > 0) {
    return problem(
      "it may grant Scopes or Roles, so whoever learns it can do anything on OBP",
      `take ${granting.join(" and ")} from the sync user`,
    );
  }
  const needs = new Map([["CanReadCallLimits", NOBODYS_RECORDS]]);
  if (generation.current?.hasRecordsFeed === false) needs.set("CanGetConsumers", ONE_CONSUMER);
  const refusals = new Map<string, string>();
  for (const [role, path] of needs) {
    const answer = await session.get(path);
    if (answer.status === 403) refusals.set(role, describeAnswer(answer));
  }
  const [refusal] = refusals.values();
  if (refusal) return problem(`it may not read OBP's records: ${refusal}`, session.howToGrant(...refusals.keys()));
  if (mirrorOutage.error === undefined) return ok("it can read OBP's records");
  return problem(
    `the last mirror failed: ${mirrorOutage.error.message}`,
    "if OBP has just restarted, wait for the next poll; otherwise check the credential, and OBP's log",
  );
}

export async function obpsLimiters(connections: Connections, config: ActiveConfig): Promise<Finding> {
  const report = await limiterReport(connections);
  const known = Array.isArray(report) ? report : await quotaAlone(connections);
  if (known.length === 0) return unread("OBP does not say whether they are on", report);
  const on = known.filter(({ enabled }) => enabled === true).map(({ name }) => SWITCHES[String(name)] ?? String(name));
  const { mode, consumer } = config.rules;
  const isLeftToObp = !consumer.enabled;

  if (mode === "enforce") {
    const doubled = on.filter((prop) => !(isLeftToObp && prop === QUOTA));
    if (doubled.length > 0)
      return problem("OBP limits calls too", `on OBP, set ${doubled.map((prop) => `${prop}=false`).join(", ")}`);
  }
  if (!on.includes(QUOTA) && (isLeftToObp || mode !== "enforce")) {
    const [here, mend] = isLeftToObp ? ["so is the limiter's", `${QUOTA}: true`] : [`mode is ${mode}`, "mode: enforce"];
    return warning(
      `OBP's quota is off and ${here}, so nothing enforces quotas`,
      `set ${mend}, or ${QUOTA}=true on OBP`,
    );
  }
  if (isLeftToObp) return ok("the quota is left to OBP, and it is on there");
  if (mode === "off") return ok("OBP still limits");
  if (mode === "shadow") return lookUpsSpendNothing(connections);
  return "result" in report && report.result !== "ok"
    ? unread("its quota is off, but the other two cannot be read", report)
    : ok("all are off");
}

export async function selfServiceScopes(connections: Connections, config: ActiveConfig): Promise<Finding> {
  const report = await limiterReport(connections);
  if (!Array.isArray(report)) return report;
  const scopes = mappingsIn(report.find(({ name }) => name === "self_service")?.limits).map(({ scope }) => `${scope}`);
  const unknown = scopes.filter((scope) => !config.current.scopes.has(scope));
  if (unknown.length === 0) return ok(`all ${scopes.length} have routes here`);
  return problem(`no route here is in ${unknown.join(", ")}`, "add their routes to routes_file");
}

/** OBP's list of its limiters, or else why there is none. */
async function limiterReport({ generation, records: { session } }: Connections): Promise<Mapping[] | Finding> {
  const absent = ok("this OBP reports no limiter but its quota");
  if (generation.current?.hasAllLimiters === false) return absent;
  if (session === undefined) return warning("they cannot be read", SET_CREDENTIAL);
  const answer = await session.get(LIMITER_CONFIG);
  if (answer.status === 200) return mappingsIn(jsonOf(answer).rate_limiters);
  if (answer.status === 404) return absent;
  const fix = answer.status === 403 ? session.howToGrant("CanGetConfig") : "check the credential, and OBP's log";
  return warning(`they cannot be read: ${describeAnswer(answer)}`, fix);
}

function unread(detail: string, report: Mapping[] | Finding): Finding {
  return warning(detail, ("fix" in report && report.fix) || "look at OBP's props");
}

/** Whether OBP's quota is on, from the endpoint that needs no Role. */
async function quotaAlone({ obp }: Connections): Promise<Mapping[]> {
  const path = obp.apiPath("/obp/v3.1.0/rate-limiting");
  const { enabled } = jsonOf(await obp.send({ method: "GET", path, headers: [], ...SMALL_ANSWER }));
  return typeof enabled === "boolean" ? [{ name: "consumer", enabled }] : [];
}

/** None for a credential that has no user. */
async function rolesOf(session: SyncSession): Promise<string[]> {
  const answer = await session.get(CURRENT_USER);
  const entitlements = answer.status === 200 ? jsonOf(answer).entitlements : undefined;
  return mappingsIn(isMapping(entitlements) && entitlements.list).map(({ role_name }) => String(role_name));
}

async function lookUpsSpendNothing({ generation, records: { session } }: Connections): Promise<Finding> {
  const current = await generation.get();
  const exclude = `on OBP, add ${current.functionsToExclude.join(",")} to rate_limiting.exclude_endpoints`;
  const counted = session && (await countsLookUps(session, current));
  if (counted) return problem("the limiter's look-ups spend Consumers' quotas in OBP", exclude);
  if (counted === false) return ok("OBP still limits, and look-ups do not spend its quotas");
  return warning(
    "OBP's quota is on, and it cannot be seen whether look-ups spend it",
    `${exclude}; to have that checked, give the sync Consumer a record in OBP with a very high limit`,
  );
}

/** Looks up the limiter's own credential, and watches its quota in OBP. Undefined when that cannot be seen. */
async function countsLookUps(session: SyncSession, generation: Generation): Promise<boolean | undefined> {
  // Only a call that was counted is told of a limit.
  const wasCounted = (answer: ObpResponse): boolean => Number(firstHeader(answer, "X-Rate-Limit-Limit")) > 0;
  const lookUp = await session.get(generation.identityPath);
  if (wasCounted(lookUp)) return true;
  if (lookUp.status !== 200) return undefined;
  // That proves nothing unless an ordinary call is counted.
  if (wasCounted(await session.get(CURRENT_USER))) return false;
  if (!generation.countsEveryPeriod) return undefined;

  // More than the mirror and the other checks could add meanwhile.
  const LOOK_UPS = 10;
  const callsMade = async (): Promise<number> => {
    const answer = await session.get(V6.identityPath);
    const counters = answer.status === 200 ? jsonOf(answer).call_counters : undefined;
    return isMapping(counters) && isMapping(counters.per_month) ? Number(counters.per_month.calls_made) : 0;
  };
  const before = await callsMade();
  if (!(before > 0)) return undefined;
  for (let sent = 0; sent < LOOK_UPS; sent++) await session.get(generation.identityPath);
  return (await callsMade()) - before >= LOOK_UPS;
}
