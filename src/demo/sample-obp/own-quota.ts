// OBP's own Consumer quota, as far as a cut-over meets it: what it counts, and what it tells the caller.
import { GENERATIONS } from "../../obp/generations.js";
import { BLOCKED, PERIODS, type Period, UNLIMITED, wholeSeconds } from "../../policy/periods.js";
import { limitField } from "../../stores/records/stored-record.js";
import type { Caller, Consumer, Directory } from "./directory.js";
import type { Reply, SampleRequest } from "./exchange.js";

export function underOwnQuota(
  directory: Directory,
  { url }: SampleRequest,
  { consumer }: Caller,
  answer: () => Reply,
): Reply {
  const called = GENERATIONS.find(({ identityPath }) => identityPath === url)?.identityFunction ?? "";
  if (!directory.limitersOn.consumer || consumer === undefined || directory.excludedFunctions.has(called))
    return answer();

  const now = Date.now();
  const windows = PERIODS.map((period) => {
    const open = consumer.counters[period.name];
    const counter = open !== undefined && open.endsAt > now ? open : { calls: 0, endsAt: now + period.ms };
    return { period, counter, limit: limitOf(directory, consumer, period) };
  });
  const limited = windows.filter(({ limit }) => limit !== UNLIMITED);
  const full = limited.find(({ counter, limit }) => counter.calls >= limit);
  if (full === undefined) {
    for (const { period, counter } of directory.generation === "v6" ? limited : windows) {
      counter.calls++;
      consumer.counters[period.name] = counter;
    }
  }

  const shown = full ?? limited[0];
  const headers = shown && {
    "X-Rate-Limit-Limit": shown.limit,
    "X-Rate-Limit-Remaining": Math.max(0, shown.limit - shown.counter.calls),
    "X-Rate-Limit-Reset": wholeSeconds(shown.counter.endsAt - now),
  };
  const refusal = `OBP-10018: Too Many Requests. We only allow ${full?.limit} requests per ${full?.period.name} for this Consumer.`;
  const [status, body] = full ? [429, { code: 429, message: refusal }] : answer();
  return [status, body, headers ?? {}];
}

function limitOf({ records, generation }: Directory, { id }: Consumer, period: Period): number {
  const lowest = generation === "v6" ? 1 : BLOCKED;
  const limits = [...records.values()]
    .filter(({ consumer_id }) => consumer_id === id)
    .map((record) => Number(record[limitField(period)]))
    .filter((limit) => limit >= lowest);
  return limits.length === 0 ? UNLIMITED : limits.reduce((sum, limit) => sum + limit);
}
