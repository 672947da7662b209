import type { Logger } from "pino";
import type { Settings } from "../config/schema.js";
import { redisPems } from "../config/tls-files.js";
import { EmbeddedCounters } from "../counters/embedded-counters.js";
import { EmbeddedMarks } from "../counters/embedded-marks.js";
import { EmbeddedPenalties } from "../counters/embedded-penalties.js";
import { PenaltyBook } from "../counters/penalty-book.js";
import { RedisConnection, type RedisSettings } from "../counters/redis-connection.js";
import { RedisCounters } from "../counters/redis-counters.js";
import { RedisMarks } from "../counters/redis-marks.js";
import { RedisPenalties } from "../counters/redis-penalties.js";
import type { Metrics } from "../operator/metrics.js";
import { Outage } from "../operator/outage.js";
import type { Marks, ResettableCounters } from "../policy/counting.js";
import { repeat } from "../timing/repeat.js";
import { EmbeddedTraffic } from "../traffic/embedded-traffic.js";
import { RedisTraffic } from "../traffic/redis-traffic.js";
import type { TrafficStore } from "../traffic/traffic-store.js";

/** A penalty must reach every replica within a second. */
const REFRESH_MS = 250;

export interface CounterStores {
  readonly counters: ResettableCounters;
  readonly marks: Marks;
  readonly penalties: PenaltyBook;
  readonly traffic: TrafficStore;
  /** Absent for the embedded store. */
  readonly redis: RedisConnection | undefined;
}

/** On Redis, or in this process when there is no `redis.url`. Resolves even if Redis is down, and runs until `stop`. */
export async function openCounterStores(
  settings: Settings,
  metrics: Metrics,
  log: Logger,
  stop: AbortSignal,
): Promise<CounterStores> {
  const url = settings["redis.url"];
  if (url === undefined) {
    const penalties = new PenaltyBook(new EmbeddedPenalties(), Date.now);
    return {
      counters: new EmbeddedCounters(Date.now),
      marks: new EmbeddedMarks(Date.now),
      penalties,
      traffic: new EmbeddedTraffic(),
      redis: undefined,
    };
  }
  const outage = new Outage("Redis", log);
  const redis = new RedisConnection(redisSettings(url, settings), outage, (ms) => metrics.redisLatency.observe(ms));
  stop.addEventListener("abort", () => redis.close());
  const penalties = new PenaltyBook(new RedisPenalties(redis), Date.now);
  const failed = (error: unknown): void => outage.began(error);
  await redis.topology.tried;
  await redis.check().catch(failed);
  await penalties.refresh().catch(failed);
  void repeat(REFRESH_MS, stop, () => penalties.refresh(), failed);
  void repeat(REFRESH_MS, stop, () => redis.recover(), failed);
  return {
    counters: new RedisCounters(redis),
    marks: new RedisMarks(redis),
    penalties,
    traffic: new RedisTraffic(redis),
    redis,
  };
}

function redisSettings(url: string, settings: Settings): RedisSettings {
  return {
    url,
    topology: settings["redis.topology"],
    otherNodes: settings["redis.other_nodes"],
    sentinel: {
      name: settings["redis.sentinel.name"],
      username: settings["redis.sentinel.username"],
      password: settings["redis.sentinel.password"],
    },
    tls: redisPems(settings),
    keyPrefix: settings["redis.key_prefix"],
    timeoutMs: settings["redis.timeout_ms"],
  };
}
