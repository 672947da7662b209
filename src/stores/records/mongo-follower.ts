import type { ChangeStream } from "mongodb";
import { forEachInSlices } from "../../base/slices.js";
import { SECOND } from "../../policy/periods.js";
import {
  type Collections,
  type DocumentId,
  keyOf,
  RECENT_CHANGES_KEPT,
  type RecordDocument,
  STATE_ID,
} from "./mongo-collections.js";
import type { Change, RecordView } from "./record-view.js";
import { readRecord, recordId, type StoredRecord, sameRecord, UnreadableRecord } from "./stored-record.js";

/** How often a server with no change streams is checked for other writers' changes. */
const CHECK_MS = 4 * SECOND.ms;
/** Small enough that reading one batch does not hold up Check. */
const BATCH_SIZE = 250;

/** Worked out by the server, so that an unchanged collection is not sent again. The modulus keeps the sum exact. */
const FINGERPRINT = [
  {
    $group: { _id: null, sum: { $sum: { $mod: [{ $toHashedIndexKey: "$$ROOT" }, 2 ** 31 - 1] } }, count: { $sum: 1 } },
  },
];

export interface FollowerEvents {
  unreadable(id: string, reason: string): void;
  /** Not told of the first load. */
  changed(changes: readonly Change[]): void;
}

/**
 * Keeps a view in step with MongoDB. The limiter's own writes are announced in the state document. Those of other
 * writers come from a change stream, or on a standalone server are noticed by the collection's fingerprint.
 */
export class MongoFollower {
  mirroredAt: number | undefined;
  private hasLoaded = false;
  private revision: number | undefined;
  private fingerprint: string | undefined;
  private checkAt = 0;
  private stream: ChangeStream<RecordDocument> | undefined;
  private changed: DocumentId[] = [];
  private reloadDue = true;
  private unreadable = new Map<string, string>();

  constructor(
    private readonly collections: Collections,
    private readonly view: RecordView,
    private readonly events: FollowerEvents,
  ) {}

  /** Not to be called again before it has finished. */
  async refresh(): Promise<void> {
    const { state } = this.collections;
    const current = await state.findOne({ _id: STATE_ID }, { projection: { recent: 0 } });
    if ((current?.revision ?? 0) !== this.revision) await this.readAnnouncements();
    if (this.stream === undefined && performance.now() >= this.checkAt) await this.checkForOtherWriters();

    const { changed, reloadDue } = this;
    this.changed = [];
    this.reloadDue = false;
    try {
      if (reloadDue) await this.reload();
      else if (changed.length > 0) await this.reload(changed);
    } catch (error) {
      this.reloadDue = true;
      throw error;
    }
    // Read before the records were, so that they include that mirror.
    this.mirroredAt = current?.mirrored_at?.getTime() ?? this.mirroredAt;
  }

  async close(): Promise<void> {
    await this.stream?.close();
  }

  private async readAnnouncements(): Promise<void> {
    const { revision = 0, recent = [] } = (await this.collections.state.findOne({ _id: STATE_ID })) ?? {};
    const missed = revision - (this.revision ?? Number.NaN);
    if (missed > 0 && missed <= recent.length) this.changed.push(...recent.slice(-missed));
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
    const { stored } = this.view;
    const seen = new Set<string>();
    const changes: Change[] = [];
    const compare = (key: string, after: StoredRecord | undefined): void => {
      if (!sameRecord(after, stored.get(key))) changes.push({ key, before: stored.get(key), after });
    };
    const filter = ids === undefined ? {} : { _id: { $in: [...ids] } };
    for await (const document of this.collections.records.find(filter, { batchSize: BATCH_SIZE })) {
      const key = keyOf(document._id);
      seen.add(key);
      compare(key, this.read(key, document));
    }
    await forEachInSlices(ids ? new Set(ids.map(keyOf)) : [...stored.keys(), ...this.unreadable.keys()], (key) => {
      if (seen.has(key)) return;
      this.unreadable.delete(key);
      compare(key, undefined);
    });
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

  /** An unreadable document is reported once, not at every reload. */
  private read(key: string, document: RecordDocument): StoredRecord | undefined {
    const record = readRecord(document);
    if (!(record instanceof UnreadableRecord)) {
      this.unreadable.delete(key);
      return record;
    }
    if (this.unreadable.get(key) !== record.message) this.events.unreadable(recordId(document) ?? key, record.message);
    this.unreadable.set(key, record.message);
    return undefined;
  }
}
