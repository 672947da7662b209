import type { RecordView } from "./record-view.js";
import type { StoredRecord } from "./stored-record.js";

/** By key. Undefined deletes the document. */
export type Changes = ReadonlyMap<string, StoredRecord | undefined>;

/** Where records are kept. A store that cannot answer rejects. */
export interface RecordStore {
  readonly view: RecordView;
  /** Whether any replica has ever mirrored OBP's records into this store. */
  readonly mirrored: boolean;
  /** Brings the view up to date. */
  refresh(): Promise<void>;
  /** The key under which the mirror stores OBP's record with this id. */
  mirrorKey(id: string): string;
  /** The number of the next fetch, unless some replica has begun one in the last `intervalMs`. */
  takeFetchNumber(intervalMs: number): Promise<number | undefined>;
  /** Writes what `plan` makes of the up-to-date view, unless a fetch with a higher number has been applied. */
  applyFetch(number: number, plan: (view: RecordView) => Changes): Promise<void>;
  close(): Promise<void>;
}
