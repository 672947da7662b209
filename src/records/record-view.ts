import type { Records } from "../policy/consumer-quota.js";
import type { StoredRecord } from "./stored-record.js";

const NO_RECORDS: readonly StoredRecord[] = [];

/** Every record, in memory. A record's `key` is the store's own name for its document. */
export class RecordView implements Records {
  /** Whether the view can be believed about a Consumer that has no records in it. */
  loaded = false;
  private readonly documents = new Map<string, StoredRecord>();
  /** By id. The first counts. */
  private readonly copies = new Map<string, StoredRecord[]>();
  private readonly consumers = new Map<string, { records: Set<StoredRecord>; list?: readonly StoredRecord[] }>();

  constructor(private readonly onDuplicate: (ignored: StoredRecord) => void) {}

  of(consumerId: string): readonly StoredRecord[] | undefined {
    if (!this.loaded) return undefined;
    const consumer = this.consumers.get(consumerId);
    if (consumer === undefined) return NO_RECORDS;
    consumer.list ??= [...consumer.records];
    return consumer.list;
  }

  /** By key, duplicates included. */
  get stored(): ReadonlyMap<string, StoredRecord> {
    return this.documents;
  }

  /** Undefined removes the document. */
  put(key: string, record: StoredRecord | undefined): void {
    const old = this.documents.get(key);
    if (old !== undefined) {
      this.documents.delete(key);
      this.setCopies(old.id, this.copies.get(old.id)?.filter((copy) => copy !== old) ?? []);
    }
    if (record !== undefined) {
      this.documents.set(key, record);
      const copies = [...(this.copies.get(record.id) ?? []), record].sort(byPrecedence);
      this.setCopies(record.id, copies);
      if (copies[1] !== undefined) this.onDuplicate(copies[1]);
    }
  }

  private setCopies(id: string, copies: StoredRecord[]): void {
    const before = this.copies.get(id)?.[0];
    const [after] = copies;
    if (after === undefined) this.copies.delete(id);
    else this.copies.set(id, copies);
    if (before !== undefined) this.editConsumer(before.consumerId, (records) => records.delete(before));
    if (after !== undefined) this.editConsumer(after.consumerId, (records) => records.add(after));
  }

  private editConsumer(consumerId: string, edit: (records: Set<StoredRecord>) => void): void {
    const records = this.consumers.get(consumerId)?.records ?? new Set();
    edit(records);
    if (records.size === 0) this.consumers.delete(consumerId);
    else this.consumers.set(consumerId, { records });
  }
}

/**
 * A local copy of an OBP record would double its limits and outlive its suspension, so OBP's counts. Otherwise the
 * newest does, with ties broken alike on every replica.
 */
function byPrecedence(a: StoredRecord, b: StoredRecord): number {
  return (
    Number(b.source === "obp") - Number(a.source === "obp") ||
    (b.updatedAt ?? 0) - (a.updatedAt ?? 0) ||
    (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1)
  );
}
