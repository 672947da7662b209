import { setTimeout as sleep } from "node:timers/promises";
import { type AnyBulkWriteOperation, MongoClient } from "mongodb";
import pLimit from "p-limit";
import { MINUTE, SECOND } from "../policy/periods.js";
import {
  type Collections,
  collectionsOf,
  idOf,
  keyOf,
  RECENT_CHANGES_KEPT,
  type RecordDocument,
  STATE_ID,
} from "./mongo-collections.js";
import { MongoFollower } from "./mongo-follower.js";
import type { Changes, RecordStore } from "./record-store.js";
import type { RecordView } from "./record-view.js";
import { documentOf } from "./stored-record.js";

/** A replica that dies while it writes a fetch holds up the next for no longer than this. */
const APPLY_LEASE_MS = MINUTE.ms;
const WRITE_BATCH = 500;
const THE_STATE = { _id: STATE_ID } as const;

export class MongoRecords implements RecordStore {
  private readonly client: MongoClient;
  private readonly collections: Collections;
  private readonly follower: MongoFollower;
  private readonly oneAtATime = pLimit(1);

  constructor(
    url: string,
    readonly view: RecordView,
    onUnreadable: (id: string, reason: string) => void,
  ) {
    this.client = new MongoClient(url, {
      appName: "obp-limiter",
      ignoreUndefined: true,
      // A secondary could still lack a change that has been announced.
      readPreference: "primary",
      serverSelectionTimeoutMS: 2 * SECOND.ms,
      connectTimeoutMS: 5 * SECOND.ms,
      socketTimeoutMS: 20 * SECOND.ms,
    });
    this.collections = collectionsOf(this.client.db());
    this.follower = new MongoFollower(this.collections, view, onUnreadable);
  }

  get mirrored(): boolean {
    return this.follower.mirrored;
  }

  refresh(): Promise<void> {
    return this.oneAtATime(async () => {
      // The driver does not try again by itself when its first connection fails.
      await this.client.connect();
      await this.follower.refresh();
    });
  }

  mirrorKey(id: string): string {
    return keyOf(`obp:${id}`);
  }

  async takeFetchNumber(intervalMs: number): Promise<number | undefined> {
    const { state } = this.collections;
    await state.updateOne(THE_STATE, { $setOnInsert: { applied_number: 0 } }, { upsert: true });
    // MongoDB's clock decides, so that the replicas need not agree on the time. A missing date sorts first.
    const taken = await state.findOneAndUpdate(
      { ...THE_STATE, $expr: { $lte: ["$fetched_at", { $subtract: ["$$NOW", intervalMs] }] } },
      { $inc: { fetch_number: 1 }, $currentDate: { fetched_at: true } },
      { returnDocument: "after", projection: { fetch_number: 1 } },
    );
    return taken?.fetch_number;
  }

  async applyFetch(number: number, plan: (view: RecordView) => Changes): Promise<void> {
    if (await this.beginApplying(number)) {
      const { state } = this.collections;
      const mine = { ...THE_STATE, applied_number: number };
      try {
        await this.refresh();
        await this.write(plan(this.view));
        await state.updateOne(mine, { $currentDate: { mirrored_at: true } });
      } finally {
        await state.updateOne(mine, { $unset: { applying_until: "" } });
      }
    }
    await this.refresh();
  }

  async close(): Promise<void> {
    await this.follower.close();
    await this.client.close();
  }

  /** Waits for any other fetch to be written. False when that one, or an earlier one, had a higher number. */
  private async beginApplying(number: number): Promise<boolean> {
    const { state } = this.collections;
    const free = { ...THE_STATE, $expr: { $lte: ["$applying_until", "$$NOW"] } };
    const lease = [{ $set: { applied_number: number, applying_until: { $add: ["$$NOW", APPLY_LEASE_MS] } } }];
    for (;;) {
      const { matchedCount } = await state.updateOne({ ...free, applied_number: { $not: { $gte: number } } }, lease);
      if (matchedCount === 1) return true;
      if ((await state.countDocuments({ ...THE_STATE, $nor: [free] })) === 0) {
        if ((await state.countDocuments({ ...THE_STATE, applied_number: { $not: { $gte: number } } })) === 0)
          return false;
      }
      await sleep(50);
    }
  }

  private async write(changes: Changes): Promise<void> {
    if (changes.size === 0) return;
    const { records, state } = this.collections;
    const all = [...changes];
    for (let at = 0; at < all.length; at += WRITE_BATCH) {
      const operations = all.slice(at, at + WRITE_BATCH).map(([key, record]): AnyBulkWriteOperation<RecordDocument> => {
        const filter = { _id: idOf(key) };
        return record
          ? { replaceOne: { filter, replacement: documentOf(record), upsert: true } }
          : { deleteOne: { filter } };
      });
      await records.bulkWrite(operations);
    }
    const recent = all.slice(-RECENT_CHANGES_KEPT).map(([key]) => idOf(key));
    await state.updateOne(
      THE_STATE,
      { $inc: { revision: changes.size }, $push: { recent: { $each: recent, $slice: -RECENT_CHANGES_KEPT } } },
      { upsert: true },
    );
  }
}
