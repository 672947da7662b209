import type { Change, RecordView } from "./record-view.js";
import type { StoredRecord } from "./stored-record.js";

/** What a poll leaves for the next, so that an upgrade of OBP is noticed by whichever replica polls after it. */
export interface ZeroState {
  /** Whether a 0 meant no limit on the OBP that was polled. */
  readonly zeroIsUnlimited: boolean;
  /** The Consumers that a 0 began to block when that changed, and that it still blocks. */
  readonly blockedByUpgrade: readonly string[];
}

/** Reads all of OBP's records. Its cost decides how long OBP is then left alone. */
export interface Poll {
  run(number: number): Promise<void>;
  /** Asked once `run` has ended, well or not. */
  restMs(): number;
}

/** Writes a poll, but for the Consumers whose records were fetched by themselves after it began. */
export type ApplyPoll = (overtaken: ReadonlySet<string>, last: ZeroState | undefined) => Promise<ZeroState>;

/**
 * Puts fetches from OBP in order, among all that share a store. Each takes a number before it asks OBP, and is applied
 * alone, on an up-to-date view.
 */
export interface FetchOrder {
  /** Runs the poll, unless one is running, or has begun in the last `intervalMs`, or its rest is not over. */
  pollIfDue(intervalMs: number, poll: Poll): Promise<boolean>;
  /** Does nothing if a later poll has been applied. */
  applyPoll(number: number, apply: ApplyPoll): Promise<void>;
  /** For a fetch of one Consumer's records. */
  takeNumber(): Promise<number>;
  /** False, with nothing done, if a later poll or a later fetch for this Consumer has been applied. */
  applyConsumer(number: number, consumerId: string, apply: () => Promise<void>): Promise<boolean>;
  zeroState(): Promise<ZeroState | undefined>;
}

/** Where records are kept. A store that cannot answer rejects. */
export interface RecordStore {
  readonly view: RecordView;
  readonly order: FetchOrder;
  /** When any replica last mirrored all of OBP's records into this store. */
  readonly mirroredAt: number | undefined;
  /** Whether the store lacks some of OBP's records that the view has. */
  readonly isBehind: boolean;
  /** Whether the view keeps this record only in case a restore brings it back. */
  isDropped(key: string): boolean;
  /** Brings the view up to date. */
  refresh(): Promise<void>;
  /** The key for a record that the limiter adds. */
  keyFor(record: Pick<StoredRecord, "source" | "id">): string;
  /** Resolves once the view shows the changes. */
  write(changes: readonly Change[]): Promise<void>;
  close(): Promise<void>;
}
