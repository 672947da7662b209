import type { Counters, GroupCharge, Marks, Quota, Tally } from "./counting.js";

const UNCOUNTED: Tally = { admitted: true, usages: [] };

/** Where a subject is counted while the store is failing. Undefined: nowhere. */
export type Fallback = (subject: string) => Counters | undefined;

/** The one place where a store's failure becomes fail-open: nothing here rejects. */
export class FailOpenStores implements Counters, Marks {
  constructor(
    private readonly counters: Counters,
    private readonly marks: Marks,
    private readonly onFailOpen: () => void,
    private readonly fallback: Fallback = () => undefined,
  ) {}

  take(subject: string, quota: Quota, cost?: number, group?: GroupCharge): Promise<Tally> {
    return (
      withoutCounter(quota) ??
      this.counters.take(subject, quota, cost, group).catch(() => this.takeInOutage(subject, quota, cost, group))
    );
  }

  peek(subject: string, quota: Quota): Promise<Tally> {
    return (
      withoutCounter(quota) ??
      this.counters.peek(subject, quota).catch(() => this.fallback(subject)?.peek(subject, quota) ?? UNCOUNTED)
    );
  }

  get(key: string): Promise<string | undefined> {
    return this.marks.get(key).catch(() => undefined);
  }

  set(key: string, value: string, ttlMs: number): Promise<void> {
    return this.marks.set(key, value, ttlMs).catch(() => undefined);
  }

  swap(key: string, value: string, ttlMs: number): Promise<string | undefined> {
    return this.marks.swap(key, value, ttlMs).catch(() => undefined);
  }

  /** With nobody to agree with, each replica does the work itself. */
  claim(key: string, ttlMs: number): Promise<boolean> {
    return this.marks.claim(key, ttlMs).catch(() => true);
  }

  clear(key: string): Promise<void> {
    return this.marks.clear(key).catch(() => undefined);
  }

  private async takeInOutage(subject: string, quota: Quota, cost?: number, group?: GroupCharge): Promise<Tally> {
    const counters = this.fallback(subject);
    const groupCounters = group && this.fallback(group.subject);
    if (counters === undefined || (group && !groupCounters)) this.onFailOpen();
    if (counters !== undefined) return counters.take(subject, quota, cost, groupCounters && group);
    if (!group || !groupCounters) return UNCOUNTED;
    const inGroup = await groupCounters.take(group.subject, group.quota, cost);
    return { admitted: inGroup.admitted || !group.enforced, usages: [], group: inGroup };
  }
}

/** A limit of 0 needs no counter, so it still refuses during an outage. */
function withoutCounter({ windows, counts, blockedBy }: Quota): Promise<Tally> | undefined {
  if (windows.length === 0) return Promise.resolve(UNCOUNTED);
  if (blockedBy === undefined) return undefined;
  // As in OBP, a blocked quota reports no reset, and the other limiters a whole period.
  const resetMs = counts === "served" ? 0 : blockedBy.period.ms;
  return Promise.resolve({ admitted: false, usages: [{ window: blockedBy, count: 0, resetMs }] });
}
