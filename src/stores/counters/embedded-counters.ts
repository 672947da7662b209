import { LRUCache } from "lru-cache";
import type { CarriedWindow, GroupCharge, Standing } from "../../policy/counting.js";
import { type CounterStore, countCall, isFull, type Quota, type Tally, type Usage } from "../../policy/counting.js";
import { isConsumerSubject, ungrouped } from "../../policy/subjects.js";
import { raiseInPlace } from "./raise-counts.js";

const MAX_SUBJECTS = 500_000;

/** By period index. */
type OpenWindows = { count: number; endsAt: number }[];

/** The counting primitive for a single process. */
export class EmbeddedCounters implements CounterStore {
  // Apart, so that a flood of addresses cannot push out a Consumer's counters.
  private readonly consumers = new LRUCache<string, OpenWindows>({ max: MAX_SUBJECTS });
  private readonly others = new LRUCache<string, OpenWindows>({ max: MAX_SUBJECTS });

  constructor(private readonly now: () => number) {}

  async take(subject: string, quota: Quota, cost = 1, group?: GroupCharge): Promise<Tally> {
    const now = this.now();
    const inGroup = group && { ...this.standing(group.subject, group.quota, now), enforced: group.enforced };
    const tally = countCall(this.standing(subject, quota, now), cost, now, inGroup);
    this.save(subject, tally, now);
    if (group && tally.group) this.save(group.subject, tally.group, now);
    return tally;
  }

  async peek(subject: string, quota: Quota): Promise<Tally> {
    const { usages } = this.standing(subject, quota, this.now());
    return { admitted: !usages.some(isFull), usages };
  }

  async raise(subject: string, windows: readonly CarriedWindow[]): Promise<number[]> {
    const open = this.subjectsLike(subject).get(subject) ?? [];
    this.subjectsLike(subject).set(subject, open);
    return raiseInPlace(open, windows, this.now());
  }

  async reset(subject: string): Promise<void> {
    this.subjectsLike(subject).delete(subject);
  }

  private standing(subject: string, quota: Quota, now: number): Standing {
    const open = this.subjectsLike(subject).get(subject);
    const usages = quota.windows.map((window): Usage => {
      const state = open?.[window.period.index];
      if (state === undefined || state.endsAt <= now) return { window, count: 0, resetMs: 0 };
      // A rolling window keeps its count when the calendar takes over.
      state.endsAt = Math.min(state.endsAt, quota.calendar?.endOf(window.period, now) ?? state.endsAt);
      return { window, count: state.count, resetMs: state.endsAt - now };
    });
    return { quota, usages };
  }

  private save(subject: string, { usages }: Tally, now: number): void {
    if (usages.every(({ count }) => count === 0)) return;
    const subjects = this.subjectsLike(subject);
    const open = subjects.get(subject) ?? [];
    for (const { window, count, resetMs } of usages) open[window.period.index] = { count, endsAt: now + resetMs };
    subjects.set(subject, open);
  }

  private subjectsLike(subject: string): LRUCache<string, OpenWindows> {
    return isConsumerSubject(ungrouped(subject)) ? this.consumers : this.others;
  }
}
