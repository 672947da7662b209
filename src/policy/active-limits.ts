import { HOUR, type Limits, limitsFrom, UNLIMITED } from "./periods.js";

export interface LimitRecord {
  readonly id: string;
  readonly consumerId: string;
  /** Both ends are inclusive, in milliseconds since the epoch. */
  readonly from: number;
  readonly to: number;
  readonly limits: Limits;
}

export interface RecordRules {
  readonly defaults: Limits;
  /** `hour`: a record is active in every UTC hour that it touches. `exact`: between its dates. */
  readonly granularity: "hour" | "exact";
}

export interface ActiveLimits {
  readonly limits: Limits;
  /** The records that contributed. None means that the limits are the defaults. */
  readonly ids: readonly string[];
  /** When one of the records next starts or ends. */
  readonly until: number;
}

/** What a record's dates are rounded outwards to. */
export function granularityMs({ granularity }: RecordRules): number {
  return granularity === "hour" ? HOUR.ms : 1;
}

/** The single source of truth: whatever enforces or reports a Consumer's limits gets them here. */
export function activeLimits(records: readonly LimitRecord[], at: number, rules: RecordRules): ActiveLimits {
  const step = granularityMs(rules);
  const active: LimitRecord[] = [];
  let until = Number.POSITIVE_INFINITY;
  for (const record of records) {
    const start = Math.floor(record.from / step) * step;
    const end = Math.floor(record.to / step) * step + step;
    if (at < start) {
      until = Math.min(until, start);
    } else if (at < end) {
      until = Math.min(until, end);
      active.push(record);
    }
  }
  const limits =
    active.length === 0 ? rules.defaults : limitsFrom(({ name }) => sum(active.map((record) => record.limits[name])));
  return { limits, ids: active.map((record) => record.id), until };
}

function sum(limits: readonly number[]): number {
  const granted = limits.filter((limit) => limit !== UNLIMITED);
  if (granted.length === 0) return UNLIMITED;
  return granted.reduce((total, limit) => Math.min(total + limit, Number.MAX_SAFE_INTEGER));
}
