import type { StoredRecord } from "./stored-record.js";

/** `key` is the store's own name for the record's document. */
export interface Copy {
  readonly key: string;
  readonly record: StoredRecord;
}

const OWN_KEY = /^"(?:obp|local):/;

/** The key of the document in which the limiter stores a record: its `_id`, as JSON. */
export function keyFor({ source, id }: Pick<StoredRecord, "source" | "id">): string {
  return JSON.stringify(`${source}:${id}`);
}

/**
 * Every document's record, by key and by id. Nearly every id has one document, under the limiter's own key. Such a
 * record costs one map entry, and its key is worked out when it is needed.
 */
export class RecordDocuments {
  /** Duplicates included. */
  size = 0;
  private readonly byId = new Map<string, StoredRecord | Copy[]>();
  /** For the keys that other writers chose. */
  private readonly idsByKey = new Map<string, string>();

  get(key: string): StoredRecord | undefined {
    const id = this.idsByKey.get(key) ?? idIn(key);
    return id === undefined ? undefined : this.copiesOf(id).find((copy) => copy.key === key)?.record;
  }

  /** The record that counts, of those that have this id. */
  counted(id: string): StoredRecord | undefined {
    const entry = this.byId.get(id);
    return Array.isArray(entry) ? entry[0]?.record : entry;
  }

  /** The documents that have this id. Only the first counts. */
  copiesOf(id: string): readonly Copy[] {
    const entry = this.byId.get(id) ?? [];
    return Array.isArray(entry) ? entry : [{ key: keyFor(entry), record: entry }];
  }

  ids(): Iterable<string> {
    return this.byId.keys();
  }

  /** Replaces the copy of `id` that is under `key`, or with no record removes it. */
  set(id: string, key: string, record: StoredRecord | undefined): void {
    const old = this.copiesOf(id);
    const others = old.filter((copy) => copy.key !== key);
    const copies = record === undefined ? others : others.concat({ key, record }).sort(byPrecedence);
    this.size += copies.length - old.length;
    if (record === undefined || key === keyFor(record)) this.idsByKey.delete(key);
    else this.idsByKey.set(key, id);

    const [first, second] = copies;
    if (first === undefined) this.byId.delete(id);
    else this.byId.set(id, second === undefined && !this.idsByKey.has(first.key) ? first.record : copies);
  }
}

function idIn(key: string): string | undefined {
  if (!OWN_KEY.test(key)) return undefined;
  const text: string = JSON.parse(key);
  return text.slice(text.indexOf(":") + 1);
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
