import { BLOCKED, type Limits, PERIODS, type Period, UNLIMITED } from "./periods.js";

/** Opens at the first counted call and lasts one period. */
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
  /** The shortest window with a limit of 0. */
  readonly blockedBy: Window | undefined;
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
}

/** The counting primitive. A store that cannot answer rejects. */
export interface Counters {
  take(subject: string, quota: Quota): Promise<Tally>;
  /** Counts nothing. `admitted` says whether the next call would be. */
  peek(subject: string, quota: Quota): Promise<Tally>;
}

export interface ResettableCounters extends Counters {
  reset(subject: string): Promise<void>;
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
export function quotaOf(counts: Quota["counts"], limits: Partial<Limits>): Quota {
  const windows = PERIODS.flatMap((period) => {
    const limit = limits[period.name];
    return limit === undefined ? [] : [{ period, limit }];
  });
  return { windows, counts, blockedBy: windows.find((window) => window.limit === BLOCKED) };
}

/** Counts only in the periods that have a limit, so that a subject's counters expire as early as they can. */
export function limitedQuotaOf(counts: Quota["counts"], limits: Partial<Limits>): Quota {
  return quotaOf(counts, Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== UNLIMITED)));
}

export function isLimited(usage: Usage): boolean {
  return usage.window.limit !== UNLIMITED;
}

export function isFull(usage: Usage): boolean {
  return isLimited(usage) && usage.count >= usage.window.limit;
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
