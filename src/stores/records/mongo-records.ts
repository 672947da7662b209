import { type AnyBulkWriteOperation, MongoBulkWriteError } from "mongodb";
import pLimit from "p-limit";
import { inSlices, mapInSlices } from "../../base/slices.js";
import type { Mongo } from "../mongo.js";
import {
  type Collections,
  collectionsOf,
  idOf,
  RECENT_CHANGES_KEPT,
  type RecordDocument,
  THE_STATE,
} from "./mongo-collections.js";
import { MongoFetchOrder } from "./mongo-fetch-order.js";
import { type FollowerEvents, MongoFollower } from "./mongo-follower.js";
import { keyFor } from "./record-documents.js";
import type { FetchOrder, RecordStore } from "./record-store.js";
import type { Change, RecordView } from "./record-view.js";
import { documentOf } from "./stored-record.js";
import { UnsavedRecords } from "./unsaved-records.js";

/** For other systems that find records by them. The limiter reads by `_id`. */
export const INDEXED_FIELDS = ["rate_limiting_id", "consumer_id"];

/** So that MongoDB has one batch to write while the next is made. */
const WRITES_AT_ONCE = 3;
const DUPLICATE_KEY = 11_000;

export class MongoRecords implements RecordStore {
  readonly order: FetchOrder;
  readonly keyFor = keyFor;
  private readonly collections: Collections;
  private readonly unsaved: UnsavedRecords;
  private readonly follower: MongoFollower;
  private readonly lock = pLimit(1);
  private indexing: Promise<unknown> | undefined;

  /** With no mirror to put them back, OBP's records are edited and deleted like any other. */
  constructor(
    private readonly mongo: Mongo,
    readonly view: RecordView,
    isMirrored: boolean,
    events: FollowerEvents,
  ) {
    this.collections = collectionsOf(mongo.db);
    this.unsaved = new UnsavedRecords(isMirrored);
    this.follower = new MongoFollower(this.collections, view, this.unsaved, events);
    this.order = new MongoFetchOrder(this.collections, {
      refresh: () => this.refresh(),
      repairing: (apply) => this.repairing(apply),
      hasObpRecords: () => view.hasAnyFrom("obp"),
    });
  }

  get mirroredAt(): number | undefined {
    return this.follower.mirroredAt;
  }

  get isBehind(): boolean {
    return this.unsaved.areOverdue;
  }

  isDropped(key: string): boolean {
    return this.follower.dropped.has(key);
  }

  refresh(): Promise<void> {
    return this.lock(async () => {
      await this.mongo.connect();
      this.indexing ??= this.createIndexes();
      await this.follower.refresh();
    });
  }

  async write(changes: readonly Change[]): Promise<void> {
    try {
      await this.lock(async () => {
        await this.save(changes).finally(() => this.announce(changes));
        await this.follower.written(changes);
      });
    } catch (error) {
      // Some of the changes may have been made.
      await this.refresh();
      throw error;
    }
  }

  /** For changes to OBP's records while MongoDB is down. They hold until a poll has brought MongoDB up to date. */
  async writeToMemory(changes: readonly Change[]): Promise<void> {
    for (const { key } of changes) this.unsaved.add(key);
    await this.view.apply(changes);
  }

  /** Those of `INDEXED_FIELDS` that no index begins with. */
  async unindexedFields(): Promise<string[]> {
    await this.indexing;
    const indexed = (await this.collections.records.indexes()).map(({ key }) => Object.keys(key)[0]);
    return INDEXED_FIELDS.filter((field) => !indexed.includes(field));
  }

  close(): Promise<void> {
    return this.follower.close();
  }

  /** Limiting does not need them, so a failure is left for `doctor` to report. */
  private createIndexes(): Promise<unknown> {
    const indexes = INDEXED_FIELDS.map((field) => ({ key: { [field]: 1 } }));
    return this.collections.records.createIndexes(indexes).catch(() => undefined);
  }

  private async repairing<T>(apply: () => Promise<T>): Promise<T> {
    this.follower.checkSoon();
    await this.refresh();
    const result = await apply();
    const lacking = await mapInSlices(this.unsaved.keys(), (key) => ({
      key,
      before: undefined,
      after: this.view.stored.get(key),
    }));
    if (lacking.length > 0) {
      await this.write(lacking);
      // They go when the collection is dropped.
      this.indexing = this.createIndexes();
    }
    return result;
  }

  private async save(changes: readonly Change[]): Promise<void> {
    const writing: Promise<void>[] = [];
    try {
      for await (const slice of inSlices(changes)) {
        const written = this.saveBatch(slice);
        written.catch(() => undefined);
        if (writing.push(written) === WRITES_AT_ONCE) await writing.shift();
      }
      await Promise.all(writing);
    } finally {
      await Promise.allSettled(writing);
    }
  }

  /** Inserting is several times quicker than upserting, so it is tried first. */
  private async saveBatch(changes: readonly Change[]): Promise<void> {
    const { records } = this.collections;
    const operations = changes.map((change) => operationFor(change, this.unsaved.has(change.key)));
    try {
      await records.bulkWrite(operations, { ordered: false, ignoreUndefined: true });
    } catch (error) {
      const failures = error instanceof MongoBulkWriteError ? [error.writeErrors].flat() : [];
      if (failures.length === 0 || failures.some(({ code }) => code !== DUPLICATE_KEY)) throw error;
      const replacements = operations.map((operation) => {
        if (!("insertOne" in operation)) return operation;
        const { document } = operation.insertOne;
        return { replaceOne: { filter: { _id: document._id }, replacement: document, upsert: true } };
      });
      await records.bulkWrite(replacements, { ignoreUndefined: true });
    }
  }

  private async announce(changes: readonly Change[]): Promise<void> {
    const recent = {
      $each: changes.slice(-RECENT_CHANGES_KEPT).map(({ key }) => idOf(key)),
      $slice: -RECENT_CHANGES_KEPT,
    };
    const announcement = { $inc: { revision: changes.length }, $push: { recent } };
    await this.collections.state.updateOne(THE_STATE, announcement, { upsert: true });
  }
}

/** An update sets fields one by one, so that any that another system keeps in the document stay. */
function operationFor({ key, before, after }: Change, isUnsaved: boolean): AnyBulkWriteOperation<RecordDocument> {
  const filter = { _id: idOf(key) };
  if (after === undefined) return { deleteOne: { filter } };
  if (before === undefined || isUnsaved) return { insertOne: { document: Object.assign(filter, documentOf(after)) } };
  const $set: Record<string, unknown> = {};
  const $unset: Record<string, ""> = {};
  for (const [field, value] of Object.entries(documentOf(after))) {
    if (value === undefined) $unset[field] = "";
    else $set[field] = value;
  }
  return { updateOne: { filter, update: { $set, $unset }, upsert: true } };
}
