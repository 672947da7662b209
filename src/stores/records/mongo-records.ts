import { setTimeout as sleep } from "node:timers/promises";
import type { AnyBulkWriteOperation } from "mongodb";
import pLimit from "p-limit";
import { repeat } from "../../base/loops.js";
import { inSlices } from "../../base/slices.js";
import { SECOND } from "../../policy/periods.js";
import type { Mongo } from "../mongo.js";
import {
  type Collections,
  collectionsOf,
  idOf,
  keyOf,
  RECENT_CHANGES_KEPT,
  type RecordDocument,
  STATE_ID,
} from "./mongo-collections.js";
import { type FollowerEvents, MongoFollower } from "./mongo-follower.js";
import type { RecordStore } from "./record-store.js";
import type { Change, RecordView } from "./record-view.js";
import { documentOf, type StoredRecord } from "./stored-record.js";

/** For other systems that find records by them. The limiter reads by `_id`. */
export const INDEXED_FIELDS = ["rate_limiting_id", "consumer_id"];

/** A replica or a MongoDB that dies while a fetch is written holds up the next for no longer than this. */
const APPLY_LEASE_MS = 10 * SECOND.ms;
const LEASE = { applying_until: { $add: ["$$NOW", APPLY_LEASE_MS] } };
const THE_STATE = { _id: STATE_ID } as const;

export class MongoRecords implements RecordStore {
  private readonly collections: Collections;
  private readonly follower: MongoFollower;
  private readonly lock = pLimit(1);
  private indexing: Promise<unknown> | undefined;

  constructor(
    private readonly mongo: Mongo,
    readonly view: RecordView,
    events: FollowerEvents,
  ) {
    this.collections = collectionsOf(mongo.db);
    this.follower = new MongoFollower(this.collections, view, events);
  }

  get mirroredAt(): number | undefined {
    return this.follower.mirroredAt;
  }

  refresh(): Promise<void> {
    return this.lock(async () => {
      await this.mongo.connect();
      // Limiting does not need them, so a failure is left for `doctor` to report.
      this.indexing ??= this.collections.records
        .createIndexes(INDEXED_FIELDS.map((field) => ({ key: { [field]: 1 } })))
        .catch(() => undefined);
      await this.follower.refresh();
    });
  }

  keyFor({ source, id }: Pick<StoredRecord, "source" | "id">): string {
    return keyOf(`${source}:${id}`);
  }

  async write(changes: readonly Change[]): Promise<void> {
    const { records, state } = this.collections;
    try {
      for await (const slice of inSlices(changes)) await records.bulkWrite(slice.map(operationFor));
    } finally {
      // Also after a failure, since some of the changes may have been made.
      const recent = {
        $each: changes.slice(-RECENT_CHANGES_KEPT).map(({ key }) => idOf(key)),
        $slice: -RECENT_CHANGES_KEPT,
      };
      await state.updateOne(THE_STATE, { $inc: { revision: changes.length }, $push: { recent } }, { upsert: true });
      await this.refresh();
    }
  }

  async takeFetchNumber(intervalMs: number): Promise<number | undefined> {
    const { state } = this.collections;
    await state.updateOne(THE_STATE, { $setOnInsert: { applied_number: 0 } }, { upsert: true });
    // MongoDB's clock decides, so that the replicas need not agree on the time. A missing date sorts first.
    const due = intervalMs > 0 ? { $expr: { $lte: ["$fetched_at", { $subtract: ["$$NOW", intervalMs] }] } } : {};
    const taken = await state.findOneAndUpdate(
      { ...THE_STATE, ...due },
      { $inc: { fetch_number: 1 }, $currentDate: { fetched_at: true } },
      { returnDocument: "after", projection: { fetch_number: 1 } },
    );
    return taken?.fetch_number;
  }

  async applyFetch(number: number, apply: () => Promise<void>): Promise<void> {
    if (await this.beginApplying(number)) {
      const { state } = this.collections;
      const mine = { ...THE_STATE, applied_number: number };
      const applied = new AbortController();
      const renew = async (): Promise<void> => void (await state.updateOne(mine, [{ $set: LEASE }]));
      const renewing = repeat(APPLY_LEASE_MS / 5, applied.signal, renew, () => undefined);
      try {
        await this.refresh();
        await apply();
        await state.updateOne(mine, { $currentDate: { mirrored_at: true } });
      } finally {
        applied.abort();
        await renewing;
        await state.updateOne(mine, { $unset: { applying_until: "" } });
      }
    }
    await this.refresh();
  }

  /** Those of `INDEXED_FIELDS` that no index begins with. */
  async unindexedFields(): Promise<string[]> {
    await this.indexing;
    const indexed = (await this.collections.records.indexes()).map(({ key }) => Object.keys(key)[0]);
    return INDEXED_FIELDS.filter((field) => !indexed.includes(field));
  }

  async close(): Promise<void> {
    await this.follower.close();
  }

  /** Waits for any other fetch to be written. False when that one, or an earlier one, had a higher number. */
  private async beginApplying(number: number): Promise<boolean> {
    const { state } = this.collections;
    const free = { ...THE_STATE, $expr: { $lte: ["$applying_until", "$$NOW"] } };
    const lease = [{ $set: { applied_number: number, ...LEASE } }];
    for (;;) {
      const { matchedCount } = await state.updateOne({ ...free, applied_number: { $not: { $gte: number } } }, lease);
      if (matchedCount === 1) return true;
      const [exists, overtaken] = await Promise.all([
        state.findOne(THE_STATE),
        state.findOne({ ...free, applied_number: { $gte: number } }),
      ]);
      if (exists === null || overtaken !== null) return false;
      await sleep(50);
    }
  }
}

/** Sets fields one by one, so that any that another system keeps in the document stay. */
function operationFor({ key, after }: Change): AnyBulkWriteOperation<RecordDocument> {
  const filter = { _id: idOf(key) };
  if (after === undefined) return { deleteOne: { filter } };
  const $set: Record<string, unknown> = {};
  const $unset: Record<string, ""> = {};
  for (const [field, value] of Object.entries(documentOf(after))) {
    if (value === undefined) $unset[field] = "";
    else $set[field] = value;
  }
  return { updateOne: { filter, update: { $set, $unset }, upsert: true } };
}
