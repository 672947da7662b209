import type { SyncSession } from "../obp/sync-session.js";
import { SECOND } from "../policy/periods.js";
import type { Feed, ObpFeed } from "./obp-feed.js";
import type { Changes, RecordStore } from "./record-store.js";
import type { RecordView } from "./record-view.js";
import { type StoredRecord, sameRecord } from "./stored-record.js";

/** Until a first mirror succeeds no replica is ready, so the next try does not wait a whole interval. */
const FIRST_MIRROR_RETRY_MS = 2 * SECOND.ms;

/** Copies the records that OBP owns into the store. It never touches a local one. */
export class Mirror {
  constructor(
    private readonly session: SyncSession,
    private readonly feed: ObpFeed,
    private readonly store: RecordStore,
  ) {}

  /** Mirrors unless some replica has begun to in the last `intervalMs`, and says whether it did. */
  async run(intervalMs: number): Promise<boolean> {
    // First, so that a replica with a bad credential takes no turn from those with a good one.
    await this.session.open();
    const number = await this.store.takeFetchNumber(
      this.store.mirrored ? intervalMs : Math.min(intervalMs, FIRST_MIRROR_RETRY_MS),
    );
    if (number === undefined) return false;
    const feed = await this.feed.fetch();
    await this.store.applyFetch(number, (view) => this.plan(feed, view));
    return true;
  }

  private plan(feed: Feed, view: RecordView): Changes {
    const changes = new Map<string, StoredRecord | undefined>();
    for (const [id, record] of feed) {
      const key = this.store.mirrorKey(id);
      if (record !== undefined && !sameRecord(record, view.stored.get(key))) changes.set(key, record);
    }
    for (const [key, { id, source }] of view.stored) {
      const replaced = feed.get(id) !== undefined && key !== this.store.mirrorKey(id);
      if (source === "obp" && (replaced || !feed.has(id))) changes.set(key, undefined);
    }
    return changes;
  }
}
