import type { Records } from "../policy/consumer-quota.js";
import { forEachInTurns } from "../timing/in-turns.js";
import type { StoredRecord } from "./stored-record.js";

const NO_RECORDS: readonly StoredRecord[] = [];

/** `key` is the store's own name for the record's document. */
export interface Copy {
  readonly key: string;
  readonly record: StoredRecord;
}

/** A document that is added has no `before`, and one that is deleted no `after`. */
export interface Change {
  readonly key: string;
  readonly before: StoredRecord | undefined;
  readonly after: StoredRecord | undefined;
}

/** Every record, in memory. */
export class RecordView implements Records {
  /** Whether the view can be believed about a Consumer that has no records in it. */
  loaded = false;
  private readonly documents = new Map<string, StoredRecord>();
  private readonly byId = new Map<string, readonly Copy[]>();
  private readonly byConsumer = new Map<string, { records: Set<StoredRecord>; list: StoredRecord[] | undefined }>();

  constructor(private readonly onDuplicate: (ignored: StoredRecord) => void) {}

  of(consumerId: string): readonly StoredRecord[] | undefined {
    if (!this.loaded) return undefined;
    const consumer = this.byConsumer.get(consumerId);
    if (consumer === undefined) return NO_RECORDS;
    consumer.list ??= [...consumer.records];
    return consumer.list;
  }

  /** By key, duplicates included. */
  get stored(): ReadonlyMap<string, StoredRecord> {
    return this.documents;
  }

  /** The documents that have this id. Only the first counts. */
  copiesOf(id: string): readonly Copy[] {
    return this.byId.get(id) ?? [];
  }

  /** The records that count. */
  *[Symbol.iterator](): Generator<StoredRecord> {
    for (const [first] of this.byId.values()) if (first !== undefined) yield first.record;
  }

  /** Each Consumer's changes are made in one step, so that no call sees half of them. */
  async apply(changes: readonly Change[]): Promise<void> {
    const steps = new Map<string | undefined, Change[]>();
    await forEachInTurns(changes, (change) => {
      const consumerId = (change.after ?? change.before)?.consumerId;
      if (steps.get(consumerId)?.push(change) === undefined) steps.set(consumerId, [change]);
    });
    await forEachInTurns(steps.values(), (step) => {
      for (const { key, after } of step) this.put(key, after);
    });
  }

  private put(key: string, record: StoredRecord | undefined): void {
    const old = this.documents.get(key);
    if (old !== undefined) {
      this.documents.delete(key);
      this.setCopies(
        old.id,
        this.copiesOf(old.id).filter((copy) => copy.key !== key),
      );
    }
    if (record !== undefined) {
      this.documents.set(key, record);
      const copies = this.copiesOf(record.id).concat({ key, record }).sort(byPrecedence);
      this.setCopies(record.id, copies);
      if (copies[1] !== undefined) this.onDuplicate(copies[1].record);
    }
  }

  private setCopies(id: string, copies: readonly Copy[]): void {
    const before = this.copiesOf(id)[0]?.record;
    const after = copies[0]?.record;
    if (after === undefined) this.byId.delete(id);
    else this.byId.set(id, copies);
    if (before !== undefined) this.editConsumer(before.consumerId, (records) => records.delete(before));
    if (after !== undefined) this.editConsumer(after.consumerId, (records) => records.add(after));
  }

  private editConsumer(consumerId: string, edit: (records: Set<StoredRecord>) => void): void {
    const records = this.byConsumer.get(consumerId)?.records ?? new Set();
    edit(records);
    if (records.size === 0) this.byConsumer.delete(consumerId);
    else this.byConsumer.set(consumerId, { records, list: undefined });
  }
}

/**
 * A local copy of an OBP record would double its limits and outlive its suspension, so OBP's counts. Otherwise the
 * newest does, with ties broken alike on every replica.
 */
function byPrecedence(a: Copy, b: Copy): number {
  return (
    Number(b.record.source === "obp") - Number(a.record.source === "obp") ||
    (b.record.updatedAt ?? 0) - (a.record.updatedAt ?? 0) ||
    (a.key < b.key ? -1 : 1)
  );
}
