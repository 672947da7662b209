import pLimit from "p-limit";
import { keyFor } from "./record-documents.js";
import type { ApplyPoll, FetchOrder, Poll, RecordStore, ZeroState } from "./record-store.js";
import type { Change, RecordView } from "./record-view.js";

/** Without MongoDB, or while it is down, the view itself holds the mirror. */
export class EmbeddedRecords implements RecordStore, FetchOrder {
  readonly order: FetchOrder = this;
  readonly isBehind = false;
  readonly keyFor = keyFor;
  readonly isDropped = (): boolean => false;
  mirroredAt: number | undefined;
  private fetches = 0;
  private polledAt = Number.NEGATIVE_INFINITY;
  private restUntil = Number.NEGATIVE_INFINITY;
  private applied = 0;
  /** The number of each Consumer's last fetch, until a later poll is applied. */
  private readonly fetched = new Map<string, number>();
  private zeros: ZeroState | undefined;
  private readonly lock = pLimit(1);

  constructor(
    readonly view: RecordView,
    private readonly now: () => number,
  ) {}

  async refresh(): Promise<void> {}

  write(changes: readonly Change[]): Promise<void> {
    return this.view.apply(changes);
  }

  async pollIfDue(intervalMs: number, poll: Poll): Promise<boolean> {
    if (this.now() < Math.max(this.polledAt + intervalMs, this.restUntil)) return false;
    this.polledAt = this.now();
    this.restUntil = Number.POSITIVE_INFINITY;
    try {
      await poll.run(++this.fetches);
    } finally {
      this.restUntil = this.now() + poll.restMs();
    }
    return true;
  }

  applyPoll(number: number, apply: ApplyPoll): Promise<void> {
    return this.lock(async () => {
      if (number <= this.applied) return;
      this.applied = number;
      for (const [consumerId, last] of this.fetched) if (last < number) this.fetched.delete(consumerId);
      this.zeros = await apply(new Set(this.fetched.keys()), this.zeros);
      this.mirroredAt = this.now();
    });
  }

  async takeNumber(): Promise<number> {
    return ++this.fetches;
  }

  applyConsumer(number: number, consumerId: string, apply: () => Promise<void>): Promise<boolean> {
    return this.lock(async () => {
      if (number < (this.fetched.get(consumerId) ?? this.applied)) return false;
      this.fetched.set(consumerId, number);
      await apply();
      return true;
    });
  }

  async zeroState(): Promise<ZeroState | undefined> {
    return this.zeros;
  }

  async close(): Promise<void> {}
}
