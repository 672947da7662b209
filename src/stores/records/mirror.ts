import { stringField } from "../../base/json.js";
import { forEachInSlices } from "../../base/slices.js";
import { FEED_PATH, fetchFeed } from "../../obp/records-feed.js";
import type { SyncSession } from "../../obp/sync-session.js";
import { SECOND } from "../../policy/periods.js";
import type { RecordStore } from "./record-store.js";
import type { Change } from "./record-view.js";
import type { RecordWriter } from "./record-writer.js";
import type { Document, StoredRecord } from "./stored-record.js";
import { readRecord, recordId, sameRecord, UnreadableRecord } from "./stored-record.js";

/** How soon to try again when no replica is ready for want of a mirror, or OBP is known to have a change. */
const RETRY_MS = 2 * SECOND.ms;

/** All of OBP's records by id. Undefined marks one that could not be read, whose last copy stays in force. */
type Feed = Map<string, StoredRecord | undefined>;

/** Copies the records that OBP owns into the store. It never touches a local one. */
export class Mirror {
  /** How many changes OBP is known to have made, and how many of them a mirror has covered. */
  private known = 0;
  private covered = 0;
  private running: Promise<unknown> = Promise.resolve();
  private next: Promise<boolean> | undefined;
  private last: { readonly digest: string; readonly feed: Feed } | undefined;

  constructor(
    private readonly session: SyncSession,
    private readonly store: RecordStore,
    private readonly writer: RecordWriter,
    private readonly onUnreadable: (id: string, reason: string) => void,
  ) {}

  /** Mirrors unless some replica has begun to in the last `intervalMs`, and says whether it did. */
  poll(intervalMs: number): Promise<boolean> {
    const overdue = this.store.mirroredAt === undefined || this.covered < this.known;
    return this.run(overdue ? Math.min(intervalMs, RETRY_MS) : intervalMs);
  }

  /** For a change that OBP has just made. Changes that come during one fetch share the next. */
  async catchUp(): Promise<void> {
    this.known++;
    this.next ??= this.running.then(() => {
      this.next = undefined;
      return this.run(Number.NEGATIVE_INFINITY);
    });
    this.running = this.next.catch(() => undefined);
    await this.next;
  }

  private async run(intervalMs: number): Promise<boolean> {
    const { known } = this;
    // First, so that a replica with a bad credential does not claim a fetch that one with a good credential would make.
    await this.session.open();
    const number = await this.store.takeFetchNumber(intervalMs);
    if (number === undefined) return false;
    const feed = await this.fetch();
    await this.store.applyFetch(number, async () => this.writer.write(await this.plan(feed), { by: "OBP" }));
    this.covered = Math.max(this.covered, known);
    return true;
  }

  private async fetch(): Promise<Feed> {
    const { digest, items } = await fetchFeed(this.session);
    if (digest === this.last?.digest) return this.last.feed;
    const feed: Feed = new Map();
    await forEachInSlices(items(), (item) => {
      // Our own, should obp.url lead through Envoy.
      if (stringField(item, "source") === "local") return;
      const document: Document = Object.assign({}, item, { source: "obp" });
      const id = recordId(document);
      if (id === undefined) throw new Error(`GET ${FEED_PATH} gave a record with no rate_limiting_id`);
      const record = readRecord(document);
      if (record instanceof UnreadableRecord) this.onUnreadable(id, record.message);
      feed.set(id, record instanceof UnreadableRecord ? undefined : record);
    });
    this.last = { digest, feed };
    return feed;
  }

  private async plan(feed: Feed): Promise<Change[]> {
    const { stored } = this.store.view;
    const changes: Change[] = [];
    await forEachInSlices(feed.values(), (after) => {
      if (after === undefined) return;
      const key = this.store.keyFor(after);
      const before = stored.get(key);
      // The feed is kept until it changes, so it takes the view's copy and lets its own go.
      if (sameRecord(after, before)) feed.set(after.id, before);
      else changes.push({ key, before, after });
    });
    await forEachInSlices(stored, ([key, before]) => {
      if (before.source !== "obp") return;
      const replaced = feed.get(before.id) !== undefined && key !== this.store.keyFor(before);
      if (replaced || !feed.has(before.id)) changes.push({ key, before, after: undefined });
    });
    return changes;
  }
}
