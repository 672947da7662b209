import type { Penalty } from "../../policy/penalty.js";

export interface StoredPenalty extends Penalty {
  /** Orders the entries that one range has had. Set by the store; without it, `createdAt` counts. */
  readonly changedAt?: number | undefined;
}

/** Stands in a lifted penalty's place for a while, so that no replica with an older copy restores that penalty. */
export interface Tombstone {
  readonly range: string;
  readonly changedAt: number;
  readonly keptUntil: number;
}

export type Entry = StoredPenalty | Tombstone;

export interface Version {
  /** Changes when the store has lost entries, and at no other time. */
  readonly generation: string;
  /** Grows whenever the entries change. */
  readonly edits: number;
}

/** Where penalties are kept, one entry to a range. A store that cannot answer rejects. */
export interface PenaltyStore {
  /** By the store's clock, which alone decides when a penalty is made and when it ends. */
  now(): number;
  /** A store that is behind the version `seen` has lost something, and starts a new generation. */
  version(seen: Version | undefined): Promise<Version>;
  /** Those that have ended included. */
  all(): Promise<Entry[]>;
  /** Stores each penalty whose range has none in force, and says of each whether it did. */
  add(penalties: readonly Penalty[]): Promise<boolean[]>;
  /** Stores each penalty, whatever its range has. */
  put(penalties: readonly Penalty[]): Promise<unknown>;
  /** Says of each range whether it had a penalty in force. */
  remove(ranges: readonly string[]): Promise<boolean[]>;
  /** Deletes the entries of these ranges, if they have ended. */
  prune(ranges: readonly string[]): Promise<unknown>;
  /** Absent from a store that has one replica, and so can neither lose entries nor be changed by another release. */
  readonly repair?: PenaltyRepair;
}

export interface PenaltyRepair {
  /** Stores each entry whose range has none or an older one, and says of each whether it did. */
  restore(entries: readonly Entry[]): Promise<boolean[]>;
  /** Leaves a tombstone for each penalty whose range has no entry. */
  markLifted(penalties: readonly StoredPenalty[]): Promise<unknown>;
}

export function isPenalty(entry: Entry): entry is StoredPenalty {
  return "expiresAt" in entry;
}

export function endOf(entry: Entry): number {
  return isPenalty(entry) ? entry.expiresAt : entry.keptUntil;
}
