import type { Calendar } from "./calendar.js";
import { BLOCKED, type Limits, PERIODS, type Period, UNLIMITED } from "./periods.js";

/** Opens at the first counted call, and lasts one period or until the calendar ends it. */
export interface Window {
  readonly period: Period;
  readonly limit: number;
}

/** The windows in which a subject's calls are counted. Calls that share one such object can share a store's work. */
export interface Quota {
  /** Shortest first. */
  readonly windows: readonly Window[];
  /** `served` counts a call in every window or in none. `attempts` counts refused calls too. */
  readonly counts: "served" | "attempts";
  /** False when calls are only counted. */
  readonly hasLimit: boolean;
  /** The shortest window with a limit of 0. */
  readonly blockedBy: Window | undefined;
  /** What its hours and longer windows end on. */
  readonly calendar: Calendar | undefined;
}

export interface Usage {
  readonly window: Window;
  readonly count: number;
  /** 0 when the window is not open. */
  readonly resetMs: number;
}

/** What became of one call, and how the windows stood just after it. */
export interface Tally {
  readonly admitted: boolean;
  readonly usages: readonly Usage[];
  /** The same for the call's group, if it was taken with one. */
  readonly group?: Tally;
}

/** A second subject that counts a call only if the first does. */
export interface GroupCharge {
  readonly subject: string;
  readonly quota: Quota;
  /** Whether a call that does not fit in the group is refused, and so counted in neither. */
  readonly enforced: boolean;
}

/** The counting primitive. A store that cannot answer rejects. */
export interface Counters {
  /** Atomic. The call counts as `cost` calls, and is admitted only if all of them fit. */
  take(subject: string, quota: Quota, cost?: number, group?: GroupCharge): Promise<Tally>;
  /** Counts nothing. `admitted` says whether the next call would be. */
  peek(subject: string, quota: Quota): Promise<Tally>;
}

/** An open window that was counted elsewhere. */
export interface CarriedWindow {
  readonly period: Period;
  readonly count: number;
  readonly resetMs: number;
}

export interface CounterStore extends Counters {
  reset(subject: string): Promise<void>;
  /** Atomic. Takes over each of these windows that has a higher count, and gives the counts that there were. */
  raise(subject: string, windows: readonly CarriedWindow[]): Promise<readonly number[]>;
}

/** Small facts that expire, shared by every replica. A store that cannot answer rejects. */
export interface Marks {
  get(key: string): Promise<string | undefined>;
  set(key: string, value: string, ttlMs: number): Promise<void>;
  /** Sets the mark, and gives what it was. */
  swap(key: string, value: string, ttlMs: number): Promise<string | undefined>;
  /** Sets the mark unless it exists, and says whether it did. */
  claim(key: string, ttlMs: number): Promise<boolean>;
  clear(key: string): Promise<void>;
}

/** Counts in every period that `limits` names, limited or not. */
export function quotaOf(counts: Quota["counts"], limits: Partial<Limits>, calendar?: Calendar): Quota {
  const windows = PERIODS.flatMap((period) => {
    const limit = limits[period.name];
    return limit === undefined ? [] : [{ period, limit }];
  });
  const hasLimit = windows.some((window) => window.limit !== UNLIMITED);
  return { windows, counts, hasLimit, blockedBy: windows.find((window) => window.limit === BLOCKED), calendar };
}

/** Counts only in the periods that have a limit, so that a subject's counters expire as early as they can. */
export function limitedQuotaOf(counts: Quota["counts"], limits: Partial<Limits>, calendar?: Calendar): Quota {
  return quotaOf(
    counts,
    Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== UNLIMITED)),
    calendar,
  );
}

export function isLimited(usage: Usage): boolean {
  return usage.window.limit !== UNLIMITED;
}

export function isFull(usage: Usage): boolean {
  return !hasRoom(usage, 1);
}

export function hasRoom(usage: Usage, cost: number): boolean {
  return !isLimited(usage) || usage.count + cost <= usage.window.limit;
}

/** Four fifths of the limit are used. */
export function isNearLimit(usage: Usage): boolean {
  return isLimited(usage) && usage.count >= usage.window.limit * 0.8;
}

export function remaining(usage: Usage): number {
  return Math.max(0, usage.window.limit - usage.count);
}

/** The window with the fewest calls left; of two such, the one that resets sooner. */
export function closestToFull(usages: readonly Usage[]): Usage | undefined {
  return usages.toSorted((a, b) => remaining(a) - remaining(b) || a.resetMs - b.resetMs)[0];
}

/**
 * The rule of the counting primitive: what becomes of a call, given how the windows stand before it. Redis's script
 * is the only other copy of it.
 */
export function countCall(
  before: Standing,
  cost: number,
  now: number,
  group?: Standing & { readonly enforced: boolean },
): Tally {
  const fits = ({ usages }: Standing): boolean => usages.every((usage) => hasRoom(usage, cost));
  const tally = ({ quota, usages }: Standing, admitted: boolean): Tally => {
    if (!admitted && quota.counts === "served") return { admitted, usages };
    const counted = usages.map(({ window, count, resetMs }) => ({
      window,
      count: count + cost,
      resetMs: resetMs || (quota.calendar?.endOf(window.period, now) ?? now + window.period.ms) - now,
    }));
    return { admitted, usages: counted };
  };
  if (group === undefined) return tally(before, fits(before));
  const admitted = fits(before) && (!group.enforced || fits(group));
  return { ...tally(before, admitted), group: tally(group, admitted && fits(group)) };
}

export interface Standing {
  readonly quota: Quota;
  readonly usages: readonly Usage[];
}
