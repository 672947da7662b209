import { isMapping, type Mapping, mappingsIn } from "../../../base/json.js";
import { ObpTooOld, V7 } from "../../../obp/generations.js";
import { firstHeader, jsonOf } from "../../../obp/obp-client.js";
import { FEED_LIMITS, FEED_PATH } from "../../../obp/records-feed.js";
import { describeAnswer, type SyncSession } from "../../../obp/sync-session.js";
import type { ActiveConfig } from "../../../replica/active-config.js";
import type { Connections } from "../../../replica/health.js";
import { type Finding, ok, problem, warning } from "./finding.js";

const SMALL = { timeoutMs: 10_000, maxBytes: 1024 * 1024 };
const GRANT_CONFIG = "grant the sync user the Role CanGetConfig, so that this can be checked";
const EXCLUDE = "on OBP, add getCurrentConsumerIdentity to rate_limiting.exclude_endpoints";
const SWITCHES: Readonly<Record<string, string>> = {
  consumer: "use_consumer_limits",
  self_service: "self_service.rate_limit.enabled",
  authentication: "auth.rate_limit.enabled",
};

export async function identityEndpoint({ identityEndpoint, obp }: Connections): Promise<Finding> {
  try {
    await identityEndpoint.probe();
  } catch (error) {
    if (!(error instanceof ObpTooOld)) throw error;
    return problem(error.message, "upgrade OBP, and keep v7.0.0 enabled");
  }
  return ok(`${obp.origin} has it`);
}

export async function syncRole({ records: { session } }: Connections): Promise<Finding> {
  if (session === undefined)
    return warning("there is no mirror, so OBP's records are not enforced", "set an obp.sync credential");
  const answer = await session.get(FEED_PATH, FEED_LIMITS);
  if (answer.status === 200) return ok("it can read OBP's records");
  const fix =
    answer.status === 403 ? "grant the sync user the Role CanReadCallLimits" : "upgrade OBP, or check the credential";
  return problem(`GET ${FEED_PATH} gave ${describeAnswer(answer)}`, fix);
}

export async function obpsLimiters(connections: Connections, config: ActiveConfig): Promise<Finding> {
  const limiters = await limitersInObp(connections);
  // Anyone may read this much.
  const info = limiters
    ? {}
    : jsonOf(await connections.obp.send({ method: "GET", path: "/obp/v3.1.0/rate-limiting", headers: [], ...SMALL }));
  const known = limiters ?? (typeof info.enabled === "boolean" ? [{ name: "consumer", enabled: info.enabled }] : []);
  const on = known.filter(({ enabled }) => enabled === true).map(({ name }) => SWITCHES[String(name)] ?? String(name));
  const { mode } = config.rules;
  if (known.length === 0) return warning("OBP does not say whether they are on", GRANT_CONFIG);

  if (mode === "enforce") {
    if (on.length > 0)
      return problem("OBP limits calls too", `on OBP, set ${on.map((prop) => `${prop}=false`).join(", ")}`);
    return limiters ? ok("all are off") : warning("its quota is off, but the other two cannot be read", GRANT_CONFIG);
  }
  if (!on.includes("use_consumer_limits"))
    return warning(`OBP's quota is off and mode is ${mode}, so nothing enforces quotas`, "set mode: enforce");
  const counted =
    mode === "shadow" ? connections.records.session && (await countsLookUps(connections.records.session)) : false;
  if (counted === undefined)
    return warning(
      "OBP's quota is on, and it cannot be seen whether look-ups spend it",
      `${EXCLUDE}; to have that checked, grant the sync user CanGetCurrentConsumer`,
    );
  return counted
    ? problem("the limiter's look-ups spend Consumers' quotas in OBP", EXCLUDE)
    : ok("OBP still limits, and look-ups do not spend its quotas");
}

export async function selfServiceScopes(connections: Connections, config: ActiveConfig): Promise<Finding> {
  const limiter = (await limitersInObp(connections))?.find(({ name }) => name === "self_service");
  if (limiter === undefined) return warning("they cannot be read", GRANT_CONFIG);
  const scopes = mappingsIn(limiter.limits).map(({ scope }) => String(scope));
  const unknown = scopes.filter((scope) => !config.current.scopes.has(scope));
  if (unknown.length === 0) return ok(`all ${scopes.length} have routes here`);
  return problem(`no route here is in ${unknown.join(", ")}`, "add their routes to routes_file");
}

async function limitersInObp({ records: { session } }: Connections): Promise<Mapping[] | undefined> {
  const answer = await session?.get("/obp/v7.0.0/management/rate-limiter-config", SMALL);
  return answer?.status === 200 ? mappingsIn(jsonOf(answer).rate_limiters) : undefined;
}

/** Looks up the limiter's own credential, and watches its quota in OBP. Undefined when that cannot be seen. */
async function countsLookUps(session: SyncSession): Promise<boolean | undefined> {
  // More than the mirror and the other checks could add meanwhile.
  const LOOK_UPS = 10;
  const callsMade = async (): Promise<number> => {
    const answer = await session.get("/obp/v6.0.0/consumers/current", SMALL);
    const counters = answer.status === 200 ? jsonOf(answer).call_counters : undefined;
    return isMapping(counters) && isMapping(counters.per_month) ? Number(counters.per_month.calls_made) : Number.NaN;
  };
  const before = await callsMade();
  for (let sent = 0; sent < LOOK_UPS; sent++) {
    // Only a call that was counted is told of a limit.
    if (Number(firstHeader(await session.get(V7.identityPath, SMALL), "X-Rate-Limit-Limit")) > 0) return true;
    if (Number.isNaN(before)) return undefined;
  }
  return (await callsMade()) - before >= LOOK_UPS;
}
