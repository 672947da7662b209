import { type Db, MongoClient } from "mongodb";
import { causeOf } from "../base/outage.js";
import { InputError } from "../base/problems.js";
import { MINUTE, SECOND } from "../policy/periods.js";

/** How long a restore from a backup may take to refill a collection that it has dropped. */
export const REFILL_MS = MINUTE.ms;

/** The one connection to MongoDB, which every collection shares. */
export interface Mongo {
  readonly db: Db;
  /** To be awaited before `db` is used: the driver does not try again by itself when its first connection fails. */
  connect(): Promise<void>;
  close(): Promise<void>;
}

/** Undefined when `mongodb.url` is not set. Does not connect yet. */
export function openMongo(url: string | undefined): Mongo | undefined {
  if (url === undefined) return undefined;
  try {
    const client = new MongoClient(url, {
      appName: "obp-limiter",
      // A secondary could still lack a change that has been announced.
      readPreference: "primary",
      serverSelectionTimeoutMS: 2 * SECOND.ms,
      connectTimeoutMS: 5 * SECOND.ms,
      socketTimeoutMS: 20 * SECOND.ms,
    });
    return { db: client.db(), connect: async () => void (await client.connect()), close: () => client.close() };
  } catch (error) {
    throw new InputError([{ where: "mongodb.url", message: causeOf(error) }]);
  }
}
