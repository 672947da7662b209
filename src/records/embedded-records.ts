import type { Changes, RecordStore } from "./record-store.js";
import type { RecordView } from "./record-view.js";

/** Without MongoDB, the view itself holds the mirror. */
export class EmbeddedRecords implements RecordStore {
  private fetches = 0;
  private fetchedAt = Number.NEGATIVE_INFINITY;
  private applied = 0;

  constructor(
    readonly view: RecordView,
    private readonly now: () => number,
  ) {}

  get mirrored(): boolean {
    return this.applied > 0;
  }

  async refresh(): Promise<void> {}

  mirrorKey(id: string): string {
    return id;
  }

  async takeFetchNumber(intervalMs: number): Promise<number | undefined> {
    if (this.now() < this.fetchedAt + intervalMs) return undefined;
    this.fetchedAt = this.now();
    return ++this.fetches;
  }

  async applyFetch(number: number, plan: (view: RecordView) => Changes): Promise<void> {
    if (number <= this.applied) return;
    for (const [key, record] of plan(this.view)) this.view.put(key, record);
    this.applied = number;
  }

  async close(): Promise<void> {}
}
