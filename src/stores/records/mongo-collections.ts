import { BSON, type Collection, type Db } from "mongodb";

/** Other writers choose `_id`s of any type, which the driver's types cannot say. Ours are strings. */
export type DocumentId = string;

export interface RecordDocument {
  _id: DocumentId;
  [field: string]: unknown;
}

/** What the replicas agree on. One document, a stored format. */
export interface StateDocument {
  _id: typeof STATE_ID;
  /** How many documents the limiter has changed, and the `_id`s of the last of them. */
  revision?: number;
  recent?: DocumentId[];
  /** The number of the last fetch from OBP that began, and of the last that was applied. */
  fetch_number?: number;
  applied_number?: number;
  fetched_at?: Date;
  /** Held while a fetch is being written, since a standalone server has no transactions. */
  applying_until?: Date;
  mirrored_at?: Date;
}

export const STATE_ID = "rate_limits";
export const RECENT_CHANGES_KEPT = 1000;

export interface Collections {
  readonly records: Collection<RecordDocument>;
  readonly state: Collection<StateDocument>;
}

export function collectionsOf(db: Db): Collections {
  return { records: db.collection("rate_limits"), state: db.collection("rate_limits_state") };
}

/** Text that keeps the `_id`'s type, so that the view can be keyed by it. */
export function keyOf(id: DocumentId): string {
  return typeof id === "string" ? JSON.stringify(id) : BSON.EJSON.stringify(id, { relaxed: false });
}

export function idOf(key: string): DocumentId {
  return BSON.EJSON.parse(key, { relaxed: false });
}
