import { z } from "zod";
import type { CarriedWindow } from "../policy/counting.js";
import { PERIODS, SECOND } from "../policy/periods.js";
import { getJson } from "./each-consumer.js";
import type { SyncSession } from "./sync-session.js";

/** A counter that is not running may have no figures. */
const counterShape = z.object({
  calls_made: z.int().nullish(),
  reset_in_seconds: z.int().nullish(),
  status: z.string().optional(),
});

/** The windows that are open. Rejects when OBP cannot tell, which it reports as a count of 0. */
export async function callCounters(session: SyncSession, consumerId: string): Promise<CarriedWindow[]> {
  const path = `/obp/v6.0.0/management/consumers/${encodeURIComponent(consumerId)}/call-counters`;
  const json = await getJson(session, path, "CanGetRateLimits");
  return PERIODS.flatMap((period) => {
    const counter = counterShape.safeParse(json[`per_${period.name}`]).data;
    if (counter === undefined) throw new Error(`GET ${path} gave no counter for the ${period.name}`);
    if (counter.status === "REDIS_UNAVAILABLE")
      throw new Error("OBP cannot reach its own Redis, where its counters are");
    const count = counter.calls_made ?? 0;
    const resetMs = Math.min((counter.reset_in_seconds ?? 0) * SECOND.ms, period.ms);
    return count > 0 && resetMs > 0 ? [{ period, count, resetMs }] : [];
  });
}
