// OBP's reports of how its limiters are set, with our settings in place of its own.

import { type Mapping, mappingsIn } from "../../base/json.js";
import { jsonOf } from "../../obp/obp-client.js";
import { PERIODS } from "../../policy/periods.js";
import type { Rules } from "../../policy/pipeline.js";
import { failureOf } from "../../replica/health.js";
import { keepsQuota } from "./consumer-views.js";
import { report, withJson } from "./exchange.js";

export const limitingInfo = report(async (answer, exchange) => {
  if (!keepsQuota(exchange)) return answer;
  const service_available = failureOf(exchange.health.parts().Redis) === undefined;
  return withJson(answer, { ...jsonOf(answer), enabled: true, service_available, is_active: service_available });
});

export const limiterConfig = report(async (answer, exchange) => {
  const { config } = exchange;
  const json = jsonOf(answer);
  const ours = limitersOf(config.rules, config.settings["self_service.rate_limit.mode"]);
  if (!keepsQuota(exchange)) ours.delete("consumer");
  for (const limiter of mappingsIn(json.rate_limiters)) {
    const own = ours.get(String(limiter.name));
    if (own === undefined) continue;
    // What a scope covers, in OBP's words.
    const covers = new Map(mappingsIn(limiter.limits).map((row) => [row.scope, row.covers]));
    Object.assign(limiter, own, { limits: own.limits.map((row) => ({ ...row, covers: covers.get(row.scope) })) });
  }
  return withJson(answer, json);
});

function limitersOf(
  { selfService, authentication, consumer }: Rules,
  selfServiceMode: string,
): Map<string, { enabled: boolean; mode: string; limits: Mapping[] }> {
  const scopes = [...selfService.scopes]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([scope, { mode, perAddress, global }]) => ({
      scope,
      ...perPeriod(perAddress),
      global_per_hour: global.hour,
      mode,
    }));
  const logins = [
    { scope: "ip", ...perPeriod(authentication.perAddress) },
    { scope: "account", ...perPeriod(authentication.perAccount) },
  ];
  const quotas = [
    { scope: "consumer_default", ...perPeriod(consumer.defaults) },
    { scope: "anonymous", per_hour: consumer.anonymousPerHour },
  ];
  return new Map<string, { enabled: boolean; mode: string; limits: Mapping[] }>([
    ["self_service", { enabled: selfService.enabled, mode: selfServiceMode, limits: scopes }],
    ["authentication", { enabled: authentication.enabled, mode: authentication.mode, limits: logins }],
    ["consumer", { enabled: consumer.enabled, mode: "enforce", limits: quotas }],
  ]);
}

function perPeriod(limits: Partial<Rules["consumer"]["defaults"]>): Mapping {
  return Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}`, limits[name]]));
}
