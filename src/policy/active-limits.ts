import { HOUR, type Limits, limitsFrom, UNLIMITED } from "./periods.js";

export interface LimitRecord {
  readonly id: string;
  readonly consumerId: string;
  /** Both ends are inclusive, in milliseconds since the epoch. */
  readonly from: number;
  readonly to: number;
  readonly limits: Limits;
}

/** Replaces a Consumer's limits in the periods that it names, whatever its records add up to. */
export interface Override {
  readonly id: string;
  readonly consumerId: string;
  /** The group whose limits it replaces. Without one, it replaces the quota's. */
  readonly group: string | undefined;
  /** It holds from exactly `from`, until just before `until`. */
  readonly from: number;
  readonly until: number;
  readonly limits: Partial<Limits>;
  /** Where two name one period, the newer wins. */
  readonly createdAt: number;
  /** A suspension wins over any other, and holds in every group too. */
  readonly suspends?: boolean;
}

/** All that is stored about one Consumer's limits. */
export interface Terms {
  readonly records: readonly LimitRecord[];
  readonly overrides: readonly Override[];
}

export interface RecordRules {
  readonly defaults: Limits;
  /** `hour`: a record is active in every UTC hour that it touches. `exact`: between its dates. */
  readonly granularity: "hour" | "exact";
}

export interface GroupLimits {
  readonly name: string;
  readonly limits: Limits;
}

export interface ActiveLimits {
  readonly limits: Limits;
  /** The records that contributed. None means that the limits are the defaults. */
  readonly ids: readonly string[];
  /** The overrides that replaced some of the limits, oldest first. */
  readonly overrides: readonly Override[];
  /** When one of the records or overrides next starts or ends. */
  readonly until: number;
}

/** What a record's dates are rounded outwards to. */
export function granularityMs({ granularity }: RecordRules): number {
  return granularity === "hour" ? HOUR.ms : 1;
}

/**
 * The single source of truth: whatever enforces or reports a Consumer's limits gets them here. With `group`, it gives
 * the limits in that group, which start from the group's own and to which records add nothing.
 */
export function activeLimits(terms: Terms, at: number, rules: RecordRules, group?: GroupLimits): ActiveLimits {
  let until = Number.POSITIVE_INFINITY;
  const isActive = (start: number, end: number): boolean => {
    if (at < end) until = Math.min(until, at < start ? start : end);
    return start <= at && at < end;
  };
  const step = granularityMs(rules);
  const roundDown = (time: number): number => Math.floor(time / step) * step;
  const records = group ? [] : terms.records.filter(({ from, to }) => isActive(roundDown(from), roundDown(to) + step));
  const overrides = terms.overrides
    .filter(
      (override) => (override.suspends || override.group === group?.name) && isActive(override.from, override.until),
    )
    .sort((a, b) => Number(a.suspends ?? false) - Number(b.suspends ?? false) || a.createdAt - b.createdAt);
  const limits = limitsFrom(
    ({ name }) =>
      overrides.findLast((override) => override.limits[name] !== undefined)?.limits[name] ??
      (records.length === 0
        ? (group?.limits ?? rules.defaults)[name]
        : sum(records.map((record) => record.limits[name]))),
  );
  return { limits, ids: records.map((record) => record.id), overrides, until };
}

function sum(limits: readonly number[]): number {
  const granted = limits.filter((limit) => limit !== UNLIMITED);
  if (granted.length === 0) return UNLIMITED;
  return granted.reduce((total, limit) => Math.min(total + limit, Number.MAX_SAFE_INTEGER));
}
