// OBP's reports of a Consumer's limits and counters, with ours in place of its own.

import { readInstant } from "../../base/instant.js";
import { isMapping, type Mapping, stringField } from "../../base/json.js";
import type { ObpResponse } from "../../obp/obp-client.js";
import { jsonOf } from "../../obp/obp-client.js";
import type { Usage } from "../../policy/counting.js";
import { type Limits, PERIODS, wholeSeconds } from "../../policy/periods.js";
import { limitField } from "../../stores/records/stored-record.js";
import { type Exchange, report, withJson } from "./exchange.js";

/** Finds the limits and the counters by their shape, in the answer itself or in any of its fields. */
export async function withOurFigures(answer: ObpResponse, exchange: Exchange): Promise<ObpResponse> {
  if (!keepsQuota(exchange)) return answer;
  const { consumers, named } = exchange;
  const json = jsonOf(answer);
  const consumerId = named.consumer ?? stringField(json, "consumer_id") ?? "";
  for (const part of [json, ...Object.values(json)].filter(isMapping)) {
    if ("considered_rate_limit_ids" in part) {
      // The hour as OBP read it.
      const hour = named.hour === undefined ? undefined : readInstant(part.active_at_date);
      const { limits, ids } = consumers.activeLimits(consumerId, hour);
      part.considered_rate_limit_ids = ids;
      for (const { name } of PERIODS) part[`active_per_${name}_rate_limit`] = limits[name];
    } else if (isMapping(part.per_second)) {
      Object.assign(part, counters(await consumers.usages(consumerId), true));
    }
  }
  return withJson(answer, json);
}

export const consumerView = report(withOurFigures);

export const legacyCallLimits = report(async (answer, exchange) => {
  if (!keepsQuota(exchange)) return answer;
  const { consumers, named } = exchange;
  const { consumer = "" } = named;
  const { limits } = consumers.activeLimits(consumer);
  const current_state = counters(await consumers.usages(consumer), false);
  return withJson(answer, { ...jsonOf(answer), ...limitsAsText(limits), current_state });
});

/** When the quota is left to OBP, its own figures are the true ones. */
export function keepsQuota({ config }: Exchange): boolean {
  return config.rules.consumer.enabled;
}

/** As they are on a record. */
export function limitsAsText(limits: Limits): Mapping {
  return Object.fromEntries(PERIODS.map((period) => [limitField(period), `${limits[period.name]}`]));
}

function counters(usages: readonly Usage[] | undefined, withStatus: boolean): Mapping {
  const entries = PERIODS.map(({ name, index }) => {
    const { count = 0, resetMs = 0 } = usages?.[index] ?? {};
    const known = count > 0 ? "ACTIVE" : "NO_COUNTER";
    const status = withStatus ? { status: usages ? known : "REDIS_UNAVAILABLE" } : {};
    return [`per_${name}`, { calls_made: count, reset_in_seconds: wholeSeconds(resetMs), ...status }];
  });
  return Object.fromEntries(entries);
}
