import { type AnyBulkWriteOperation, type Collection, MongoServerError } from "mongodb";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { repeat } from "../../base/loops.js";
import { Outage } from "../../base/outage.js";
import { inSlices } from "../../base/slices.js";
import { HOUR, MINUTE } from "../../policy/periods.js";
import { type Mongo, REFILL_MS } from "../mongo.js";
import type { RecordDocument } from "../records/mongo-collections.js";
import type { OverrideStore } from "./override-store.js";
import { type OverrideChange, OverrideView } from "./override-view.js";
import type { RedisOverrideCopy } from "./redis-override-copy.js";
import { overrideDocument, readOverride, sameOverride } from "./stored-override.js";

/** A change must reach every replica within a second. */
const REFRESH_MS = 250;
/** How long the document of an override that has ended or been removed stays. */
const KEEP_ENDED_MS = HOUR.ms;

/** Changes with any document, whoever wrote it, and needs no change stream. The collection is small. */
const CHECKSUM = [{ $group: { _id: null, sum: { $sum: { $mod: [{ $toHashedIndexKey: "$$ROOT" }, 2 ** 31 - 1] } } } }];

/**
 * Overrides in a collection of their own, where nothing can take one for a record. A removed one is marked, and deleted
 * later, so a document that simply vanishes tells of a dropped collection. Its override then stays in force.
 */
export class MongoOverrides implements OverrideStore {
  readonly view = new OverrideView();
  readonly outage: Outage;
  private readonly lock = pLimit(1);
  private checksum: string | undefined;
  private readAt: number | undefined;
  private isDown = false;
  private sweepAt = 0;
  /** While overrides are held whose documents have vanished: when they are given up. */
  private holdUntil: number | undefined;
  private held: ReadonlySet<string> = new Set();

  constructor(
    private readonly mongo: Mongo,
    private readonly log: Logger,
    private readonly now: () => number,
    private readonly copy?: RedisOverrideCopy,
  ) {
    this.outage = new Outage("The store of overrides", log);
  }

  get hasLoaded(): boolean {
    return this.readAt !== undefined;
  }

  start(stop: AbortSignal): this {
    const failed = (error: unknown): void => {
      this.isDown = !(error instanceof MongoServerError);
      this.outage.began(error);
    };
    const refresh = async (): Promise<void> => {
      try {
        await this.refresh();
      } catch (error) {
        if (!this.hasLoaded) await this.lock(() => this.loadCopy());
        throw error;
      }
    };
    void repeat(REFRESH_MS, stop, refresh, failed);
    return this;
  }

  /** A MongoDB that answers with an error, such as a missing privilege, is not an outage to wait out. */
  waitingFor(): string | undefined {
    if (this.hasLoaded || this.isDown) return undefined;
    const { error } = this.outage;
    return error ? `the overrides have not loaded from MongoDB: ${error.message}` : "the overrides are loading";
  }

  isDropped(id: string): boolean {
    return this.held.has(id);
  }

  refresh(): Promise<void> {
    return this.lock(async () => {
      const collection = await this.collection();
      const checksum = JSON.stringify(await collection.aggregate(CHECKSUM).toArray());
      const hasChanged = checksum !== this.checksum;
      if (hasChanged || this.holdUntil !== undefined) await this.reload(collection);
      this.checksum = checksum;
      this.readAt = this.now();
      this.view.clearEnded(this.readAt);
      if (this.holdUntil === undefined) this.outage.ended();
      else this.outage.began("some have vanished from MongoDB, and stay in force while it may be being restored");
      const isSweepDue = this.readAt >= this.sweepAt;
      // With each sweep too, in case Redis was down or has lost it.
      if (hasChanged || isSweepDue) void this.copy?.save(this.view.all()).catch(() => undefined);
      if (isSweepDue) await this.sweep(collection);
    });
  }

  async write(changes: readonly OverrideChange[]): Promise<void> {
    const collection = await this.collection();
    try {
      for await (const slice of inSlices(changes))
        await collection.bulkWrite(slice.map((change) => operationFor(change, new Date(this.now()))));
    } finally {
      await this.refresh();
    }
  }

  private async collection(): Promise<Collection<RecordDocument>> {
    await this.mongo.connect();
    return this.mongo.db.collection("rate_limit_overrides");
  }

  /** Redis may be down as well. The next failed refresh then tries again. */
  private async loadCopy(): Promise<void> {
    if (this.hasLoaded || this.view.all().length > 0) return;
    const overrides = (await this.copy?.load().catch(() => undefined)) ?? [];
    this.view.apply(overrides.map((after) => ({ id: after.id, after })));
  }

  private async reload(collection: Collection<RecordDocument>): Promise<void> {
    const now = this.now();
    const changes: OverrideChange[] = [];
    const seen = new Set<string>();
    for await (const document of collection.find({}, { batchSize: 250 })) {
      const id = String(document._id);
      seen.add(id);
      const before = this.view.get(id);
      const after = document.removed_at ? undefined : readOverride({ ...document, id });
      if (typeof after === "string")
        this.log.warn({ event: "override_unreadable", id }, `override ${id} cannot be read: ${after}`);
      else if (!(before && after && sameOverride(before, after))) changes.push({ id, after });
    }
    const vanished = this.view.all().filter(({ id, until }) => until > now && !seen.has(id));
    // The time to refill runs from the first document.
    if (seen.size === 0 || this.holdUntil === undefined) this.holdUntil = now + REFILL_MS;
    // After so long without MongoDB, the mark of a removal may have come and gone.
    const wasAway = now - (this.readAt ?? now) >= KEEP_ENDED_MS;
    if (vanished.length === 0 || wasAway || now >= this.holdUntil) {
      this.holdUntil = undefined;
      for (const { id, consumerId } of vanished) {
        this.log.warn({ event: "override_lost", id, consumer_id: consumerId }, `override ${id} is gone from MongoDB`);
        changes.push({ id });
      }
    }
    this.held = new Set(this.holdUntil === undefined ? [] : vanished.map(({ id }) => id));
    this.view.apply(changes);
  }

  private async sweep(collection: Collection<RecordDocument>): Promise<void> {
    this.sweepAt = this.now() + MINUTE.ms;
    const longAgo = { $lt: new Date(this.now() - KEEP_ENDED_MS) };
    // Limiting does not need it, and the next sweep tries again.
    await collection.deleteMany({ $or: [{ to_date: longAgo }, { removed_at: longAgo }] }).catch(() => undefined);
  }
}

function operationFor({ id, after }: OverrideChange, now: Date): AnyBulkWriteOperation<RecordDocument> {
  const filter = { _id: id };
  if (after === undefined) return { updateOne: { filter, update: { $set: { removed_at: now } }, upsert: true } };
  const fields = Object.entries(overrideDocument(after)).filter(
    ([name, value]) => name !== "id" && value !== undefined,
  );
  return { replaceOne: { filter, replacement: Object.fromEntries(fields), upsert: true } };
}
