// What the limiter knows of a Consumer, for OBP's endpoints and for the operator API alike.
import { type ActiveLimits, activeLimits } from "../policy/active-limits.js";
import { COUNT_ONLY, consumerSubject } from "../policy/consumer-quota.js";
import type { Usage } from "../policy/counting.js";
import type { RecordView } from "../records/record-view.js";
import type { Replica } from "./replica.js";

/** The limiter cannot answer for now. Its message says why. */
export class Unavailable extends Error {}

export function loadedView({ records }: Replica): RecordView {
  const waitingFor = records.waitingFor();
  if (waitingFor !== undefined) throw new Unavailable(waitingFor);
  return records.store.view;
}

/** Now, or in the whole UTC hour that holds `inHour`. */
export function activeLimitsOf(replica: Replica, consumerId: string, inHour?: number): ActiveLimits {
  const rules = replica.policy.rules.consumer;
  // As in OBP, records are not consulted while the quota is off.
  const records = rules.enabled ? (loadedView(replica).of(consumerId) ?? []) : [];
  return activeLimits(records, inHour ?? Date.now(), inHour === undefined ? rules : { ...rules, granularity: "hour" });
}

/** One for each period. Undefined while Redis is down. */
export function usagesOf({ stores }: Replica, consumerId: string): Promise<readonly Usage[] | undefined> {
  return stores.counters.peek(consumerSubject(consumerId), COUNT_ONLY).then(
    ({ usages }) => usages,
    () => undefined,
  );
}
