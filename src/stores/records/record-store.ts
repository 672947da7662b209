import type { Change, RecordView } from "./record-view.js";
import type { StoredRecord } from "./stored-record.js";

/** Where records are kept. A store that cannot answer rejects. */
export interface RecordStore {
  readonly view: RecordView;
  /** When any replica last mirrored OBP's records into this store. */
  readonly mirroredAt: number | undefined;
  /** Brings the view up to date. */
  refresh(): Promise<void>;
  /** The key for a record that the limiter adds. */
  keyFor(record: Pick<StoredRecord, "source" | "id">): string;
  /** Resolves once the view shows the changes. */
  write(changes: readonly Change[]): Promise<void>;
  /** The number of the next fetch, unless some replica has begun one in the last `intervalMs`. */
  takeFetchNumber(intervalMs: number): Promise<number | undefined>;
  /** Runs `apply` on an up-to-date view, alone among the replicas, unless a higher number has been applied. */
  applyFetch(number: number, apply: () => Promise<void>): Promise<void>;
  close(): Promise<void>;
}
