import { forEachInSlices, inSlices } from "../../base/slices.js";
import type { RecordSource } from "../../policy/consumer-plans.js";
import { type Copy, RecordDocuments } from "./record-documents.js";
import type { StoredRecord } from "./stored-record.js";

export type { Copy };

const NO_RECORDS: readonly StoredRecord[] = [];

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
  /** Whether it has all of OBP's records, though it may still lack the local ones. */
  hasObpRecords = false;
  private readonly documents = new RecordDocuments();
  private readonly byConsumer = new Map<string, readonly StoredRecord[]>();
  /** The Consumers that the current step of `apply` has touched, so that each list is made anew only once. */
  private readonly edited = new Map<string, Set<StoredRecord>>();

  constructor(private readonly onDuplicate: (ignored: StoredRecord) => void) {}

  of(consumerId: string): readonly StoredRecord[] | undefined {
    if (this.loaded) return this.held(consumerId);
    return this.hasObpRecords ? this.byConsumer.get(consumerId) : undefined;
  }

  /** What the view holds for a Consumer, whether or not it has loaded. */
  held(consumerId: string): readonly StoredRecord[] {
    return this.byConsumer.get(consumerId) ?? NO_RECORDS;
  }

  hasAnyFrom(source: StoredRecord["source"]): boolean {
    for (const record of this) if (record.source === source) return true;
    return false;
  }

  /** By key, duplicates included. */
  get stored(): Pick<RecordDocuments, "size" | "get"> {
    return this.documents;
  }

  /** The record that counts, of those that have this id. */
  get(id: string): StoredRecord | undefined {
    return this.documents.counted(id);
  }

  /** The documents that have this id. Only the first counts. */
  copiesOf(id: string): readonly Copy[] {
    return this.documents.copiesOf(id);
  }

  /** The records that count. */
  *[Symbol.iterator](): Generator<StoredRecord> {
    for (const id of this.documents.ids()) {
      const record = this.get(id);
      if (record !== undefined) yield record;
    }
  }

  /** Each Consumer's changes are made in one step, so that no call sees half of them. */
  async apply(changes: readonly Change[]): Promise<void> {
    const steps = new Map<string | undefined, Change | Change[]>();
    await forEachInSlices(changes, (change) => {
      const consumerId = (change.after ?? change.before)?.consumerId;
      const step = steps.get(consumerId);
      if (Array.isArray(step)) step.push(change);
      else steps.set(consumerId, step === undefined ? change : [step, change]);
    });
    for await (const slice of inSlices(steps.values())) {
      for (const { key, after } of slice.flat()) {
        const old = this.documents.get(key);
        if (old !== undefined && old.id !== after?.id) this.put(old.id, key, undefined);
        if (after !== undefined) this.put(after.id, key, after);
      }
      for (const [consumerId, records] of this.edited) {
        if (records.size === 0) this.byConsumer.delete(consumerId);
        else this.byConsumer.set(consumerId, [...records]);
      }
      this.edited.clear();
    }
  }

  private put(id: string, key: string, record: StoredRecord | undefined): void {
    const before = this.get(id);
    this.documents.set(id, key, record);
    const after = this.get(id);
    if (before !== undefined) this.editing(before.consumerId).delete(before);
    if (after !== undefined) this.editing(after.consumerId).add(after);
    const ignored = before && record && this.copiesOf(id)[1];
    if (ignored !== undefined) this.onDuplicate(ignored.record);
  }

  private editing(consumerId: string): Set<StoredRecord> {
    const records = this.edited.get(consumerId) ?? new Set(this.byConsumer.get(consumerId));
    this.edited.set(consumerId, records);
    return records;
  }
}
