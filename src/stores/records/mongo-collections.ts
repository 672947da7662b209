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
  /** The number of the last fetch from OBP that began, whether a poll or for one Consumer. */
  fetch_number?: number;
  /** The last poll that began, and when. */
  poll_number?: number;
  fetched_at?: Date;
  /** No poll begins before this. It is held while one runs, and then set by what that one cost. */
  rest_until?: Date;
  /** Held while a fetch is being written, since a standalone server has no transactions. */
  applying_number?: number;
  applying_until?: Date;
  /** The last poll that began to be written. */
  applied_number?: number;
  /** The last poll that was written whole, when, and whether OBP had any records. */
  mirrored_number?: number;
  mirrored_at?: Date;
  mirrored_any?: boolean;
  zero_is_unlimited?: boolean;
  blocked_by_upgrade?: string[];
}

/** The last fetch of one Consumer's records, until a later poll is applied. `_id` is the Consumer's id. */
export interface FetchedDocument {
  _id: string;
  number: number;
}

const STATE_ID = "rate_limits";
export const THE_STATE = { _id: STATE_ID } as const;
export const RECENT_CHANGES_KEPT = 1000;

export interface Collections {
  readonly records: Collection<RecordDocument>;
  readonly state: Collection<StateDocument>;
  readonly fetched: Collection<FetchedDocument>;
  /** Undefined while the collection of records does not exist. */
  recordsUuid(): Promise<string | undefined>;
}

export function collectionsOf(db: Db): Collections {
  const records = db.collection<RecordDocument>("rate_limits");
  return {
    records,
    state: db.collection("rate_limits_state"),
    fetched: db.collection("rate_limits_fetched"),
    async recordsUuid() {
      const [collection] = await db.listCollections({ name: records.collectionName }, { nameOnly: false }).toArray();
      return collection?.info?.uuid?.toString("hex");
    },
  };
}

/** Text that keeps the `_id`'s type, so that the view can be keyed by it. */
export function keyOf(id: DocumentId): string {
  return typeof id === "string" ? JSON.stringify(id) : BSON.EJSON.stringify(id, { relaxed: false });
}

export function idOf(key: string): DocumentId {
  return key.startsWith('"') ? JSON.parse(key) : BSON.EJSON.parse(key, { relaxed: false });
}
