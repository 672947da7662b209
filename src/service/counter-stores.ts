import type { Logger } from "pino";
import type { Settings } from "../config/schema.js";
import { EmbeddedCounters } from "../counters/embedded-counters.js";
import { EmbeddedMarks } from "../counters/embedded-marks.js";
import { EmbeddedPenalties } from "../counters/embedded-penalties.js";
import { PenaltyBook } from "../counters/penalty-book.js";
import { RedisConnection } from "../counters/redis-connection.js";
import { RedisCounters } from "../counters/redis-counters.js";
import { RedisMarks } from "../counters/redis-marks.js";
import { RedisPenalties } from "../counters/redis-penalties.js";
import { Outage } from "../operator/outage.js";
import type { Marks, ResettableCounters } from "../policy/counting.js";
import { repeat } from "../timing/repeat.js";

/** A penalty must reach every replica within a second. */
const REFRESH_MS = 250;

export interface CounterStores {
  readonly counters: ResettableCounters;
  readonly marks: Marks;
  readonly penalties: PenaltyBook;
  /** Absent for the embedded store. */
  readonly redis: RedisConnection | undefined;
}

/** On Redis, or in this process when there is no `redis.url`. Resolves even if Redis is down, and runs until `stop`. */
export async function openCounterStores(settings: Settings, log: Logger, stop: AbortSignal): Promise<CounterStores> {
  const url = settings["redis.url"];
  if (url === undefined) {
    const penalties = new PenaltyBook(new EmbeddedPenalties(), Date.now);
    return {
      counters: new EmbeddedCounters(Date.now),
      marks: new EmbeddedMarks(Date.now),
      penalties,
      redis: undefined,
    };
  }
  const outage = new Outage("Redis", log);
  const redis = new RedisConnection(
    { url, keyPrefix: settings["redis.key_prefix"], timeoutMs: settings["redis.timeout_ms"] },
    outage,
  );
  stop.addEventListener("abort", () => redis.close());
  const penalties = new PenaltyBook(new RedisPenalties(redis), Date.now);
  const refresh = async (): Promise<void> => {
    await penalties.refresh();
    await redis.checkRecovery();
  };
  const failed = (error: unknown): void => outage.began(error);
  await redis.tried;
  await refresh().catch(failed);
  void repeat(REFRESH_MS, stop, refresh, failed);
  return { counters: new RedisCounters(redis), marks: new RedisMarks(redis), penalties, redis };
}
