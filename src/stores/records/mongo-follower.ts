import type { ChangeStream } from "mongodb";
import { forEachInSlices } from "../../base/slices.js";
import { SECOND } from "../../policy/periods.js";
import { DroppedRecords } from "./dropped-records.js";
import {
  type Collections,
  type DocumentId,
  keyOf,
  RECENT_CHANGES_KEPT,
  type RecordDocument,
  type StateDocument,
  THE_STATE,
} from "./mongo-collections.js";
import { decode } from "./mongo-documents.js";
import type { Change, RecordView } from "./record-view.js";
import { SCALAR_FIELDS, type StoredRecord, sameRecord, UnreadableRecord } from "./stored-record.js";
import type { UnsavedRecords } from "./unsaved-records.js";

/** How often a server with no change streams is checked for other writers' changes. */
const CHECK_MS = 4 * SECOND.ms;
/** Small enough that reading one batch does not hold up Check. */
const BATCH_SIZE = 250;

/** MongoDB's hash drops a number's fraction, so a number that can have one is hashed as text too. */
const AS_TEXT = SCALAR_FIELDS.map((field) => ({
  $cond: [{ $in: [{ $type: `$${field}` }, ["double", "decimal"]] }, { $toString: `$${field}` }, null],
}));
const HASH = { $toHashedIndexKey: { document: "$$ROOT", numbers: AS_TEXT } };

/** Worked out by the server, so that an unchanged collection is not sent again. The modulus keeps the sum exact. */
const FINGERPRINT = [
  {
    $group: { _id: null, sum: { $sum: { $mod: [HASH, 2 ** 31 - 1] } }, count: { $sum: 1 } },
  },
];

export interface FollowerEvents {
  unreadable(id: string, reason: string): void;
  /** Not told of the first load. */
  changed(changes: readonly Change[]): void;
  /** MongoDB lacks this many of the view's records, or has older copies. */
  behind(count: number): void;
}

/**
 * Keeps a view in step with MongoDB. The limiter's own writes are announced in the state document. Those of other
 * writers come from a change stream, or on a standalone server are noticed by the collection's fingerprint.
 */
export class MongoFollower {
  mirroredAt: number | undefined;
  readonly dropped = new DroppedRecords();
  private hasLoaded = false;
  private revision: number | undefined;
  private fingerprint: string | undefined;
  private checkAt = 0;
  private stream: ChangeStream<RecordDocument> | undefined;
  private changed: DocumentId[] = [];
  private reloadDue = true;
  /** The keys that the limiter has written since they were last read. MongoDB is believed about these. */
  private announced = new Set<string>();
  private lastFetch = 0;
  /** The time of a mirror whose records were gone when this replica started. */
  private lostMirror: number | undefined;
  private wasBehind = false;
  private readonly unreadable = new Map<string, string>();

  constructor(
    private readonly collections: Collections,
    private readonly view: RecordView,
    private readonly unsaved: UnsavedRecords,
    private readonly events: FollowerEvents,
  ) {}

  /** Not to be called again before it has finished. */
  async refresh(): Promise<void> {
    const { state } = this.collections;
    const current = await state.findOne(THE_STATE, { projection: { recent: 0, blocked_by_upgrade: 0 } });
    if ((current?.revision ?? 0) !== this.revision) await this.readAnnouncements();
    if (this.stream === undefined && performance.now() >= this.checkAt) await this.checkForOtherWriters();
    this.lastFetch = Math.max(this.lastFetch, current?.fetch_number ?? 0);
    if (this.unsaved.areSettledBy(this.lastFetch, current?.mirrored_number ?? 0)) {
      await forEachInSlices(this.unsaved.keys(), (key) => this.announced.add(key));
      this.reloadDue = true;
    }
    this.reloadDue ||= this.dropped.areOverdue;

    const { changed, reloadDue, hasLoaded } = this;
    this.changed = [];
    this.reloadDue = false;
    try {
      if (reloadDue) await this.reload();
      else if (changed.length > 0) await this.reload(changed);
    } catch (error) {
      this.reloadDue = true;
      throw error;
    } finally {
      this.announced = new Set();
    }
    // Read before the records were, so that they include that mirror.
    this.noteMirror(current, hasLoaded);
    if (this.unsaved.areOverdue && !this.wasBehind) this.events.behind(this.unsaved.size);
    this.wasBehind = this.unsaved.areOverdue;
  }

  /** For changes that this replica has saved, so that the view need not wait until they are read back. */
  async written(changes: readonly Change[]): Promise<void> {
    await this.view.apply(changes);
    await forEachInSlices(changes, ({ key }) => {
      this.unsaved.delete(key);
      this.dropped.delete(key);
    });
    this.fingerprint = undefined;
  }

  /** Makes the next refresh look for other writers' changes. */
  checkSoon(): void {
    this.checkAt = 0;
  }

  async close(): Promise<void> {
    await this.stream?.close();
  }

  private noteMirror(state: StateDocument | null, hadLoaded: boolean): void {
    const mirroredAt = state?.mirrored_at?.getTime();
    if (!hadLoaded && state?.mirrored_any && !this.view.hasAnyFrom("obp")) this.lostMirror = mirroredAt;
    if (mirroredAt !== undefined && mirroredAt !== this.lostMirror) this.mirroredAt = mirroredAt;
  }

  private async readAnnouncements(): Promise<void> {
    const { revision = 0, recent = [] } = (await this.collections.state.findOne(THE_STATE)) ?? {};
    const missed = revision - (this.revision ?? Number.NaN);
    const ids = missed > 0 ? recent.slice(-missed) : [];
    for (const id of ids) this.announced.add(keyOf(id));
    if (ids.length === missed) this.changed.push(...ids);
    else this.reloadDue = true;
    this.revision = revision;
  }

  private async checkForOtherWriters(): Promise<void> {
    if (await this.openStream()) {
      this.reloadDue = true;
      return;
    }
    const fingerprint = await this.takeFingerprint();
    this.reloadDue ||= fingerprint !== this.fingerprint;
    this.fingerprint = fingerprint;
    this.checkAt = performance.now() + CHECK_MS;
  }

  private async takeFingerprint(): Promise<string> {
    return JSON.stringify(await this.collections.records.aggregate(FINGERPRINT).toArray());
  }

  private async openStream(): Promise<boolean> {
    const stream = this.collections.records.watch([{ $project: { documentKey: 1 } }], { maxAwaitTimeMS: 250 });
    try {
      // The stream begins with its first read. The reload that follows covers whatever this returns.
      await stream.tryNext();
    } catch {
      await stream.close();
      return false;
    }
    this.stream = stream;
    void this.follow(stream);
    return true;
  }

  private async follow(stream: ChangeStream<RecordDocument>): Promise<void> {
    try {
      for await (const change of stream) {
        if ("documentKey" in change && this.changed.length < RECENT_CHANGES_KEPT)
          this.changed.push(change.documentKey._id);
        else this.reloadDue = true;
      }
    } catch {
      // The next refresh reports the outage, if it lasts, and opens another stream.
    }
    this.stream = undefined;
    this.fingerprint = undefined;
  }

  /** Reads these documents, or all of them. */
  private async reload(ids?: readonly DocumentId[]): Promise<void> {
    const { view, unsaved, dropped, announced } = this;
    // The view's own objects stand for the documents that were found, which takes far less memory than their keys.
    const found = new Set<StoredRecord>();
    const unreadable = new Map<string, string>();
    const changes: Change[] = [];
    const compare = (key: string, after: StoredRecord | undefined): void => {
      const change = { key, before: view.stored.get(key), after };
      if (change.before !== undefined) found.add(change.before);
      const isSame = sameRecord(change.before, after);
      const isUnannounced = !isSame && !announced.has(key);
      if (isUnannounced && (unsaved.holdsAgainst(change) || (after === undefined && dropped.hold(key)))) return;
      unsaved.delete(key);
      dropped.delete(key);
      if (!isSame) changes.push(change);
    };
    const missing = new Set(ids?.map(keyOf));
    const filter = ids === undefined ? {} : { _id: { $in: [...ids] } };
    for await (const bytes of this.collections.records.find<Uint8Array>(filter, { batchSize: BATCH_SIZE, raw: true })) {
      const { key, name, record } = decode(bytes);
      missing.delete(key);
      if (record instanceof UnreadableRecord) {
        // Reported once, not at every reload.
        if (this.unreadable.get(key) !== record.message) this.events.unreadable(name, record.message);
        unreadable.set(key, record.message);
      }
      compare(key, record instanceof UnreadableRecord ? undefined : record);
    }
    // After the reading, so that a drop in the middle of it is noticed. The limiter's own changes do not wait for it.
    const mayShowDrop = ids === undefined || [...missing].some((key) => !announced.has(key));
    if (mayShowDrop || !dropped.knowsCollection) dropped.noteCollection(await this.collections.recordsUuid());
    for (const key of missing) compare(key, undefined);
    if (ids === undefined) {
      await forEachInSlices(view, ({ id }) => {
        for (const { key, record } of view.copiesOf(id)) if (!found.has(record)) compare(key, undefined);
      });
      for (const key of announced) unsaved.delete(key);
      this.unreadable.clear();
    }
    for (const id of ids ?? []) this.unreadable.delete(keyOf(id));
    for (const [key, reason] of unreadable) this.unreadable.set(key, reason);
    await this.view.apply(changes);
    if (this.hasLoaded) this.events.changed(changes);
    this.hasLoaded = true;
    // What was read may be newer than the fingerprint. Were the collection to change back, nothing would show it.
    if (
      changes.length > 0 &&
      this.stream === undefined &&
      (ids || (await this.takeFingerprint()) !== this.fingerprint)
    ) {
      this.fingerprint = undefined;
    }
  }
}
