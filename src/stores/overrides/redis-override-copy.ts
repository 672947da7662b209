import { MONTH } from "../../policy/periods.js";
import type { Document } from "../records/stored-record.js";
import type { RedisConnection } from "../redis/connection.js";
import { overrideDocument, readOverride, type StoredOverride } from "./stored-override.js";

/** The overrides as last read from MongoDB, for a replica that starts while MongoDB is down. */
export class RedisOverrideCopy {
  private readonly key: string;

  constructor(private readonly redis: RedisConnection) {
    this.key = redis.key("overrides");
  }

  async save(overrides: readonly StoredOverride[]): Promise<void> {
    const json = JSON.stringify(overrides.map(overrideDocument));
    await this.redis.run(this.key, (client) => client.set(this.key, json, "PX", MONTH.ms));
  }

  async load(): Promise<StoredOverride[]> {
    const json = await this.redis.run(this.key, (client) => client.get(this.key));
    const documents: Document[] = JSON.parse(json ?? "[]");
    return documents.map(readOverride).filter((override) => typeof override !== "string");
  }
}
