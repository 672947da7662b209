import { LRUCache } from "lru-cache";
import { isFull, type Quota, type ResettableCounters, type Tally, type Usage } from "../../policy/counting.js";
import { isConsumerSubject } from "../../policy/subjects.js";

const MAX_SUBJECTS = 500_000;

/** By period index. */
type OpenWindows = { count: number; endsAt: number }[];

/** The counting primitive for a single process. */
export class EmbeddedCounters implements ResettableCounters {
  // Apart, so that a flood of addresses cannot push out a Consumer's counters.
  private readonly consumers = new LRUCache<string, OpenWindows>({ max: MAX_SUBJECTS });
  private readonly others = new LRUCache<string, OpenWindows>({ max: MAX_SUBJECTS });

  constructor(private readonly now: () => number) {}

  async take(subject: string, quota: Quota): Promise<Tally> {
    const now = this.now();
    const subjects = this.subjectsLike(subject);
    const open = subjects.get(subject) ?? [];
    const before = standing(open, quota, now);
    if (!before.admitted && quota.counts === "served") return before;
    for (const { window, count, resetMs } of before.usages) {
      open[window.period.index] = { count: count + 1, endsAt: now + (resetMs || window.period.ms) };
    }
    subjects.set(subject, open);
    return { admitted: before.admitted, usages: standing(open, quota, now).usages };
  }

  async peek(subject: string, quota: Quota): Promise<Tally> {
    return standing(this.subjectsLike(subject).get(subject) ?? [], quota, this.now());
  }

  async reset(subject: string): Promise<void> {
    this.subjectsLike(subject).delete(subject);
  }

  private subjectsLike(subject: string): LRUCache<string, OpenWindows> {
    return isConsumerSubject(subject) ? this.consumers : this.others;
  }
}

function standing(open: OpenWindows, quota: Quota, now: number): Tally {
  const usages = quota.windows.map((window): Usage => {
    const { count = 0, endsAt = 0 } = open[window.period.index] ?? {};
    return endsAt > now ? { window, count, resetMs: endsAt - now } : { window, count: 0, resetMs: 0 };
  });
  return { admitted: !usages.some(isFull), usages };
}
