import { PERIODS, SECOND } from "../../policy/periods.js";
import { LIMIT_FIELDS } from "../../stores/records/stored-record.js";
import type { Consumer, Directory } from "./directory.js";
import { type Endpoint, guarded, ObpError } from "./exchange.js";
import { CONSUMER, idleLimits, namedConsumer } from "./record-endpoints.js";

/** OBP's views of a Consumer, with the empty figures that they have after cut-over. */
export function reportEndpoints(directory: Directory): Endpoint[] {
  const about = (
    since: number,
    path: string,
    role: string,
    view: (consumer: Consumer, hour?: string) => object,
  ): Endpoint =>
    guarded(since, `GET ${path}`, role, ({ named }) => [
      200,
      view(namedConsumer(directory, named.consumer), named.hour),
    ]);

  return [
    about(6, `${CONSUMER}/active-rate-limits`, "CanGetRateLimits", () => idleLimits()),
    about(6, `${CONSUMER}/active-rate-limits/{hour}`, "CanGetRateLimits", (_, hour = "") => idleLimits(startOf(hour))),
    about(6, `${CONSUMER}/call-counters`, "CanGetRateLimits", callCounters),
    about(6, CONSUMER, "CanGetConsumers", (consumer) =>
      directory.generation === "v6" ? { consumer_id: consumer.id, app_name: consumer.name } : details(consumer),
    ),
    about(3.1, `${CONSUMER}/consumer/call-limits`, "CanReadCallLimits", () => ({
      ...Object.fromEntries(LIMIT_FIELDS.map((field) => [field, "-1"])),
      current_state: idleCounters(undefined),
    })),
    guarded(6, "GET consumers/current", "CanGetCurrentConsumer", ({ caller: { consumer } }) => {
      if (consumer === undefined) throw new ObpError(401, "OBP-20009: Invalid consumer credentials");
      return [200, details(consumer)];
    }),
    // In the sample, a caller owns the Consumer that it calls through.
    guarded(7, "GET my/consumers/{consumer}/usage", undefined, ({ caller: { consumer }, named }) => {
      if (consumer?.id !== named.consumer) throw new ObpError(404, "OBP-30643: Consumer not found.");
      return [200, { consumer_id: named.consumer, limits: idleLimits(), usage: idleCounters("NO_COUNTER") }];
    }),
  ];
}

function details(consumer: Consumer): object {
  return {
    consumer_id: consumer.id,
    app_name: consumer.name,
    app_type: "Confidential",
    active_rate_limits: idleLimits(),
    call_counters: callCounters(consumer),
  };
}

/** A window's end is Redis's TTL, which is rounded to the nearest second. */
function callCounters({ counters }: Consumer): object {
  const active = PERIODS.flatMap(({ name }) => {
    const { calls = 0, endsAt = 0 } = counters[name] ?? {};
    const left = Math.round((endsAt - Date.now()) / SECOND.ms);
    return left > 0 ? [[`per_${name}`, { calls_made: calls, reset_in_seconds: left, status: "ACTIVE" }]] : [];
  });
  return { ...idleCounters("NO_COUNTER"), ...Object.fromEntries(active) };
}

function idleCounters(status: string | undefined): object {
  return Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}`, { calls_made: 0, reset_in_seconds: 0, status }]));
}

function startOf(hour: string): number {
  const start = /^\d{4}(-\d\d){3}$/.test(hour) ? Date.parse(`${hour.slice(0, 10)}T${hour.slice(11)}:00Z`) : Number.NaN;
  if (!Number.isNaN(start)) return start;
  throw new ObpError(
    400,
    `OBP-10005: Invalid Date Format. Could not convert value to a Date. Current date format is: ${hour}. Please use this format: YYYY-MM-DD-HH in UTC`,
  );
}
