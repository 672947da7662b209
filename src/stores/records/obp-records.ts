import { stringField } from "../../base/json.js";
import { forEachInSlices } from "../../base/slices.js";
import { type Generation, type ObpGeneration, V7 } from "../../obp/generations.js";
import { ListRefused, listConsumers, readFeed, readRecordsOf } from "../../obp/records-feed.js";
import type { SyncSession } from "../../obp/sync-session.js";
import { BLOCKED, UNLIMITED } from "../../policy/periods.js";
import type { Fetched } from "./mirror-plan.js";
import type { RecordView } from "./record-view.js";
import {
  readRecord,
  recordId,
  type StoredRecord,
  sameRecord,
  sharedLimits,
  UnreadableRecord,
} from "./stored-record.js";

/** How many calls a walk has at OBP at once. */
const WALKERS = 2;
/** A walk goes round a few Consumers that OBP fails on. More than this means that OBP is failing. */
const MAX_FAILURES = 10;

export interface Polled extends Fetched {
  readonly generation: Generation;
  /** The Consumers whose records OBP failed to give. */
  readonly failed: readonly string[];
}

type Records = Map<string, StoredRecord | undefined>;

/** OBP's records, as its generation gives and means them. */
export class ObpRecords {
  /** How far the walk of this replica has come, while there is one. */
  progress: { done: number; readonly total: number } | undefined;
  /** Why each record could not be read, so that it is reported once. */
  private unreadable = new Map<string, string>();

  constructor(
    readonly session: SyncSession,
    private readonly generations: ObpGeneration,
    private readonly view: RecordView,
    private readonly onUnreadable: (id: string, reason: string) => void,
  ) {}

  async all(): Promise<Polled> {
    const generation = await this.generation();
    const polled = await (generation.hasRecordsFeed ? this.feed(generation) : this.walk(generation));
    this.unreadable = new Map([...this.unreadable].filter(([id]) => polled.records.has(id)));
    return polled;
  }

  async of(consumerId: string): Promise<Fetched> {
    const generation = await this.generation();
    const items = await readRecordsOf(this.session, consumerId);
    const records: Records = new Map();
    const name = this.nameOf(consumerId);
    for (const item of items ?? []) {
      // Only the feed has these, so they stay as the last poll left them.
      const last = this.view.get(stringField(item, "rate_limiting_id") ?? "");
      const scope = { api_name: last?.apiName, api_version: last?.apiVersion, bank_id: last?.bankId };
      this.read(item, { consumer_id: consumerId, consumer_name: name, ...scope }, generation, records);
    }
    return { records, isWholeFor: (other) => other === consumerId && items !== undefined };
  }

  /** An older OBP is asked every time: were it upgraded unnoticed, a suspension would be read as no limit. */
  private async generation(): Promise<Generation> {
    return this.generations.current === V7 ? V7 : this.generations.detect();
  }

  private async feed(generation: Generation): Promise<Polled> {
    const records: Records = new Map();
    try {
      await readFeed(this.session, (item) => this.read(item, {}, generation, records));
    } catch (error) {
      // OBP may have been rolled back.
      if (error instanceof ListRefused && error.status === 404) await this.generations.detect();
      throw error;
    }
    return { generation, records, failed: [], isWholeFor: () => true };
  }

  /** The list only says whom to ask about. Nothing is deleted but by OBP's answer about that very Consumer. */
  private async walk(generation: Generation): Promise<Polled> {
    const listed = await listConsumers(this.session);
    const consumerIds = new Set(listed.keys());
    await forEachInSlices(this.view, ({ source, consumerId }) => source === "obp" && consumerIds.add(consumerId));

    const records: Records = new Map();
    const whole = new Set<string>();
    const failed: string[] = [];
    const progress = { done: 0, total: consumerIds.size };
    let failure: unknown;
    const queue = consumerIds.values();
    const walker = async (): Promise<void> => {
      for (const id of queue) {
        if (failure !== undefined) return;
        try {
          const items = await readRecordsOf(this.session, id);
          const fields = { consumer_id: id, consumer_name: listed.get(id) ?? this.nameOf(id) };
          for (const item of items ?? []) this.read(item, fields, generation, records);
          if (items !== undefined || !listed.has(id)) whole.add(id);
        } catch (error) {
          const mayBeThisConsumer = error instanceof ListRefused && [400, 500].includes(error.status);
          if (failed.push(id) > MAX_FAILURES || !mayBeThisConsumer || failed.length === progress.total) failure = error;
        }
        progress.done++;
      }
    };
    this.progress = progress;
    await Promise.all(Array.from({ length: WALKERS }, walker));
    this.progress = undefined;
    if (failure !== undefined) throw failure;
    if ((await this.generation()) !== generation) throw new Error("OBP was upgraded while its records were read");
    return { generation, records, failed, isWholeFor: (id) => whole.has(id) };
  }

  private nameOf(consumerId: string): string | undefined {
    return this.view.held(consumerId).find(({ source }) => source === "obp")?.consumerName;
  }

  private read(item: unknown, fields: object, { zeroIsUnlimited }: Generation, into: Records): void {
    // Our own, should obp.url lead through Envoy.
    if (stringField(item, "source") === "local") return;
    const document = Object.assign(Object(item), fields, { source: "obp" });
    const id = recordId(document);
    if (id === undefined) throw new Error("OBP gave a record with no rate_limiting_id");
    const given = readRecord(document);
    if (given instanceof UnreadableRecord) {
      if (this.unreadable.get(id) !== given.message) this.onUnreadable(id, given.message);
      this.unreadable.set(id, given.message);
      into.set(id, undefined);
      return;
    }
    const record = zeroIsUnlimited ? withoutZeros(given) : given;
    // The view's copy of a record that has not changed takes no more memory.
    const held = this.view.get(id);
    if (held !== undefined && sameRecord(held, record)) into.set(held.id, held);
    else into.set(record.id, record);
  }
}

function withoutZeros(record: StoredRecord): StoredRecord {
  const { limits } = record;
  return { ...record, limits: sharedLimits(({ name }) => (limits[name] === BLOCKED ? UNLIMITED : limits[name])) };
}
