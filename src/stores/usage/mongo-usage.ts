import { type Collection, type Document, Long } from "mongodb";
import { inSlices } from "../../base/slices.js";
import type { Span } from "../../policy/calendar.js";
import { WEEK } from "../../policy/periods.js";
import type { Mongo } from "../mongo.js";
import type { DayDocument, SpellDocument, Update, WriterDocument } from "./usage-documents.js";
import {
  dayPrefix,
  dayUpdater,
  spellOf,
  spellUpdate,
  storedDayOf,
  writerDocument,
  writerOf,
} from "./usage-documents.js";
import type { Batch, DayQuery, NameSource, Spell, SpellPart, StoredDay, UsageStore, Writer } from "./usage-store.js";

const DUPLICATE_KEY = 11_000;
/** What has been written is forgotten here, so it has to survive MongoDB's own crash or failover. */
const DURABLE = { w: "majority", j: true } as const;
const BY_CONSUMER = { consumer_id: 1, day: 1 } as const;
/** Few enough to be decoded in a few milliseconds, for which Check waits. */
const READ_AT_ONCE = 500;

export class MongoUsage implements UsageStore {
  readonly notes = [];
  private readonly dayDocuments: Collection<DayDocument>;
  private readonly spellDocuments: Collection<SpellDocument>;
  private readonly writerDocuments: Collection<WriterDocument>;
  private isIndexed = false;

  constructor(private readonly mongo: Mongo) {
    this.dayDocuments = mongo.db.collection("usage");
    this.spellDocuments = mongo.db.collection("usage_refusals");
    this.writerDocuments = mongo.db.collection("usage_writers", { writeConcern: DURABLE });
  }

  async add(writerId: string, batch: Batch, nameOf: NameSource): Promise<void> {
    await this.ready();
    const updateFor = dayUpdater(writerId, batch);
    for await (const rows of inSlices(batch.rows)) {
      await this.update(
        this.dayDocuments.collectionName,
        rows.map((row) => updateFor(row, nameOf(row.consumerId))),
      );
    }
  }

  async saveSpells(writerId: string, parts: readonly SpellPart[]): Promise<void> {
    await this.ready();
    for await (const slice of inSlices(parts)) {
      await this.update(
        this.spellDocuments.collectionName,
        slice.map((part) => spellUpdate(writerId, part)),
      );
    }
  }

  async saveWriter(writer: Writer): Promise<number | undefined> {
    await this.ready();
    const before = await this.writerDocuments.findOneAndReplace({ _id: writer.id }, writerDocument(writer), {
      upsert: true,
    });
    return before?.written_until.getTime();
  }

  async removeBefore(time: number): Promise<void> {
    await this.ready();
    await this.spellDocuments.deleteMany({ until: { $lt: new Date(time) } });
    await this.writerDocuments.deleteMany({ written_until: { $lt: new Date(time - WEEK.ms) } });
    await this.dayDocuments.deleteMany({ _id: { $lt: dayPrefix(time) } });
  }

  async *days({ consumerId, days, totals }: DayQuery): AsyncIterable<readonly StoredDay[]> {
    await this.ready();
    const filter = {
      // A range even for all Consumers, so that the index is searched for each one's days and not read whole.
      consumer_id: consumerId ?? { $gte: "" },
      day: { $gte: new Date(days.start), $lt: new Date(days.end) },
    };
    const totalWillDo = totals && {
      $and: [
        { $eq: ["$time_zone", { $literal: totals.timeZone }] },
        { $gte: ["$day", new Date(totals.start)] },
        { $lt: ["$day", new Date(totals.end)] },
      ],
    };
    const hours = totalWillDo ? { $cond: [totalWillDo, "$$REMOVE", "$hours"] } : 1;
    const projection = { _id: 0, consumer_id: 1, consumer_name: 1, group: 1, day: 1, total: 1, hours };
    for await (const documents of this.findDays({ filter, projection, sort: BY_CONSUMER }))
      yield documents.map(storedDayOf);
  }

  async has(consumerId: string): Promise<boolean> {
    await this.ready();
    return (await this.dayDocuments.countDocuments({ consumer_id: consumerId }, { limit: 1 })) > 0;
  }

  async consumerIds(since: number): Promise<string[]> {
    await this.ready();
    return this.dayDocuments.distinct("consumer_id", { consumer_id: { $gte: "" }, day: { $gte: new Date(since) } });
  }

  async *spells(consumerId: string, { start, end }: Span): AsyncIterable<Spell> {
    await this.ready();
    const filter = { consumer_id: consumerId, until: { $gte: new Date(start) }, from: { $lt: new Date(end) } };
    yield* this.spellDocuments.find(filter, { sort: { until: -1 }, batchSize: READ_AT_ONCE }).map(spellOf);
  }

  async writers({ start, end }: Span): Promise<Writer[]> {
    await this.ready();
    // One that fell silent in an outage may have gone on counting for long after its last write.
    const filter = { written_until: { $gte: new Date(start - WEEK.ms) }, started_at: { $lte: new Date(end) } };
    return this.writerDocuments.find(filter).map(writerOf).toArray();
  }

  /**
   * By the commands themselves, since the driver's cursor decodes documents one by one, at several times the cost.
   * MongoDB finds the next batch while this one is used.
   */
  private async *findDays(query: object): AsyncIterable<DayDocument[]> {
    const { db } = this.mongo;
    const collection = this.dayDocuments.collectionName;
    const session = db.client.startSession();
    const run = (command: object): Promise<Document> =>
      db.command({ ...command, batchSize: READ_AT_ONCE }, { session });
    let { cursor } = await run({ find: collection, ...query }).catch(async (error: unknown) => {
      await session.endSession();
      throw error;
    });
    try {
      while (cursor.id !== 0) {
        const next = run({ getMore: Long.fromValue(cursor.id), collection });
        // It is awaited below, unless the reader leaves.
        next.catch(() => undefined);
        yield cursor.firstBatch ?? cursor.nextBatch;
        ({ cursor } = await next);
      }
      yield cursor.firstBatch ?? cursor.nextBatch;
    } finally {
      if (cursor.id !== 0)
        await db.command({ killCursors: collection, cursors: [Long.fromValue(cursor.id)] }).catch(() => undefined);
      await session.endSession();
    }
  }

  private async ready(): Promise<void> {
    await this.mongo.connect();
    if (this.isIndexed) return;
    await Promise.all([
      this.dayDocuments.createIndex(BY_CONSUMER),
      this.spellDocuments.createIndexes([{ key: { consumer_id: 1, until: 1 } }, { key: { until: 1 } }]),
    ]);
    this.isIndexed = true;
  }

  /**
   * An upsert meets a duplicate key if its document has had the batch already, or if another replica has only just
   * made it. The same update as no upsert does what is right in both cases.
   */
  private async update(collection: string, updates: readonly Update[]): Promise<void> {
    // The command itself, since the driver's bulkWrite encodes each update twice.
    const answer = await this.mongo.db.command({ update: collection, updates, ordered: false, writeConcern: DURABLE });
    const failures: { index: number; code: number; errmsg: string }[] = answer.writeErrors ?? [];
    const failure =
      answer.writeConcernError ?? failures.find(({ code, index }) => code !== DUPLICATE_KEY || !updates[index]?.upsert);
    if (failure !== undefined) throw new Error(failure.errmsg);
    const again = failures.flatMap(({ index }) => updates[index] ?? []).map((update) => ({ ...update, upsert: false }));
    if (again.length > 0) await this.update(collection, again);
  }
}
