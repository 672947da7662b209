import pLimit from "p-limit";
import type { RecordStore } from "./record-store.js";
import type { Change, RecordView } from "./record-view.js";
import type { StoredRecord } from "./stored-record.js";

/** Without MongoDB, the view itself holds the mirror. */
export class EmbeddedRecords implements RecordStore {
  mirroredAt: number | undefined;
  private fetches = 0;
  private fetchedAt = Number.NEGATIVE_INFINITY;
  private applied = 0;
  private readonly lock = pLimit(1);

  constructor(
    readonly view: RecordView,
    private readonly now: () => number,
  ) {}

  async refresh(): Promise<void> {}

  keyFor({ id }: Pick<StoredRecord, "id">): string {
    return id;
  }

  write(changes: readonly Change[]): Promise<void> {
    return this.view.apply(changes);
  }

  async takeFetchNumber(intervalMs: number): Promise<number | undefined> {
    if (this.now() < this.fetchedAt + intervalMs) return undefined;
    this.fetchedAt = this.now();
    return ++this.fetches;
  }

  applyFetch(number: number, apply: () => Promise<void>): Promise<void> {
    return this.lock(async () => {
      if (number <= this.applied) return;
      this.applied = number;
      await apply();
      this.mirroredAt = this.now();
    });
  }

  async close(): Promise<void> {}
}
