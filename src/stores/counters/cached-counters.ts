import { LRUCache } from "lru-cache";
import type { CarriedWindow, CounterStore, GroupCharge, Quota, Tally, Usage } from "../../policy/counting.js";
import { isFull } from "../../policy/counting.js";

const FLUSH_MS = 50;
/** A reset on another replica goes unnoticed for no longer than this. */
const REFUSAL_TTL_MS = 300;
/** Attempts are added late, and must still fall into the window that refused them. */
const ATTEMPTS_MARGIN_MS = 3 * FLUSH_MS;
const MAX_REFUSALS = 10_000;

const ADMITTED: Promise<Tally> = Promise.resolve({ admitted: true, usages: [] });

interface PendingCount {
  readonly quota: Quota;
  calls: number;
}

interface CachedRefusal {
  readonly quota: Quota;
  readonly usages: readonly Usage[];
  readonly readAt: number;
  readonly expiresAt: number;
  /** The attempts that this replica has refused since. */
  attempts: number;
}

/**
 * Waits for the store only when the answer depends on it. A subject with no limit is admitted at once, and one with a
 * full window is refused from memory. What must still be counted is added in the background.
 */
export class CachedCounters implements CounterStore {
  /** Calls that have been answered, and that the store has yet to count. */
  uncounted = 0;
  private readonly refusals = new LRUCache<string, CachedRefusal>({ max: MAX_REFUSALS });
  private pending = new Map<string, PendingCount>();
  private flushed: Promise<void> = Promise.resolve();

  constructor(private readonly store: CounterStore) {}

  take(subject: string, quota: Quota, cost = 1, group?: GroupCharge): Promise<Tally> {
    if (group === undefined && !quota.hasLimit) {
      this.countLater(subject, quota, cost);
      return ADMITTED;
    }
    const now = performance.now();
    const cached = group === undefined ? this.refusals.peek(subject) : undefined;
    // Another quota means that the limits have changed.
    if (cached?.quota === quota && now < cached.expiresAt)
      return Promise.resolve(this.refuse(subject, cached, cost, now));
    this.flushOne(subject);
    return this.store.take(subject, quota, cost, group).then((tally) => {
      if (!tally.admitted) this.remember(subject, quota, tally, now);
      return tally;
    });
  }

  peek(subject: string, quota: Quota): Promise<Tally> {
    this.flushOne(subject);
    return this.store.peek(subject, quota);
  }

  raise(subject: string, windows: readonly CarriedWindow[]): Promise<readonly number[]> {
    return this.store.raise(subject, windows);
  }

  async reset(subject: string): Promise<void> {
    this.uncounted -= this.pending.get(subject)?.calls ?? 0;
    this.pending.delete(subject);
    await this.store.reset(subject);
    this.refusals.delete(subject);
  }

  /** Resolves once all that was waiting has been counted, and all that an earlier flush took. */
  flush(): Promise<void> {
    const { pending } = this;
    this.pending = new Map();
    const counts = Array.from(pending, ([subject, waiting]) => this.count(subject, waiting));
    this.flushed = Promise.all([this.flushed, ...counts]).then(() => undefined);
    return this.flushed;
  }

  private refuse(subject: string, cached: CachedRefusal, cost: number, now: number): Tally {
    if (cached.quota.counts === "attempts") {
      cached.attempts += cost;
      this.countLater(subject, cached.quota, cost);
    }
    const usages = cached.usages.map(({ window, count, resetMs }) => ({
      window,
      count: count + cached.attempts,
      resetMs: resetMs && Math.ceil(resetMs - (now - cached.readAt)),
    }));
    return { admitted: false, usages };
  }

  /** The store's clock was read between `sentAt` and now, so each end is taken on its safe side. */
  private remember(subject: string, quota: Quota, { usages }: Tally, sentAt: number): void {
    if (!usages.some(isFull)) return;
    const firstEndMs = Math.min(...usages.map(({ resetMs }) => resetMs || Number.POSITIVE_INFINITY));
    const marginMs = quota.counts === "attempts" ? ATTEMPTS_MARGIN_MS : 1;
    const expiresAt = sentAt + Math.min(REFUSAL_TTL_MS, firstEndMs - marginMs);
    this.refusals.set(subject, { quota, usages, readAt: performance.now(), expiresAt, attempts: 0 });
  }

  /**
   * The first quota will do for the later calls. Each that comes here counts every call, a subject's quotas with no
   * limit have the same windows, and one with other limits is asked of the store, which sends what is waiting first.
   */
  private countLater(subject: string, quota: Quota, calls: number): void {
    if (this.pending.size === 0) setTimeout(() => this.flush(), FLUSH_MS).unref();
    this.uncounted += calls;
    const waiting = this.pending.get(subject);
    if (waiting === undefined) this.pending.set(subject, { quota, calls });
    else waiting.calls += calls;
  }

  /** So that what is asked next sees this replica's own calls. */
  private flushOne(subject: string): void {
    const waiting = this.pending.size === 0 ? undefined : this.pending.get(subject);
    if (waiting === undefined) return;
    this.pending.delete(subject);
    void this.count(subject, waiting);
  }

  /** A failure is the store's to report. */
  private async count(subject: string, { quota, calls }: PendingCount): Promise<void> {
    await this.store.take(subject, quota, calls).catch(() => undefined);
    this.uncounted -= calls;
  }
}
