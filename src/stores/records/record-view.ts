import { forEachInSlices, inSlices } from "../../base/slices.js";
import type { RecordSource } from "../../policy/consumer-plans.js";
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
export class RecordView implements RecordSource {
  /** Whether the view can be believed about a Consumer that has no records in it. */
  loaded = false;
  private readonly documents = new Map<string, StoredRecord>();
  private readonly byId = new Map<string, readonly Copy[]>();
  private readonly byConsumer = new Map<string, readonly StoredRecord[]>();
  /** The Consumers that the current step of `apply` has touched, so that each list is made anew only once. */
  private readonly edited = new Map<string, Set<StoredRecord>>();

  constructor(private readonly onDuplicate: (ignored: StoredRecord) => void) {}

  of(consumerId: string): readonly StoredRecord[] | undefined {
    return this.loaded ? (this.byConsumer.get(consumerId) ?? NO_RECORDS) : undefined;
  }

  /** By key, duplicates included. */
  get stored(): ReadonlyMap<string, StoredRecord> {
    return this.documents;
  }

  /** The record that counts, of those that have this id. */
  get(id: string): StoredRecord | undefined {
    return this.copiesOf(id)[0]?.record;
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
    await forEachInSlices(changes, (change) => {
      const consumerId = (change.after ?? change.before)?.consumerId;
      if (steps.get(consumerId)?.push(change) === undefined) steps.set(consumerId, [change]);
    });
    for await (const slice of inSlices(steps.values())) {
      for (const { key, after } of slice.flat()) this.put(key, after);
      for (const [consumerId, records] of this.edited) {
        if (records.size === 0) this.byConsumer.delete(consumerId);
        else this.byConsumer.set(consumerId, [...records]);
      }
      this.edited.clear();
    }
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
    if (before !== undefined) this.editing(before.consumerId).delete(before);
    if (after !== undefined) this.editing(after.consumerId).add(after);
  }

  private editing(consumerId: string): Set<StoredRecord> {
    const records = this.edited.get(consumerId) ?? new Set(this.byConsumer.get(consumerId));
    this.edited.set(consumerId, records);
    return records;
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
