import type { Logger } from "pino";
import { repeat } from "../base/loops.js";
import { Outage } from "../base/outage.js";
import type { Settings } from "../config/schema.js";
import { redisPems } from "../config/tls-files.js";
import type { NameStore } from "../obp/identities/consumer-names.js";
import type { CounterStore, Marks } from "../policy/counting.js";
import { SECOND } from "../policy/periods.js";
import type { Metrics } from "../telemetry/metrics.js";
import { CachedCounters } from "./counters/cached-counters.js";
import { EmbeddedCounters } from "./counters/embedded-counters.js";
import { EmbeddedMarks } from "./counters/embedded-marks.js";
import { RedisCounters } from "./counters/redis-counters.js";
import { RedisMarks } from "./counters/redis-marks.js";
import { EmbeddedNames } from "./names/embedded-names.js";
import { RedisNames } from "./names/redis-names.js";
import { EmbeddedPenalties } from "./penalties/embedded-penalties.js";
import { PenaltyView } from "./penalties/penalty-view.js";
import { RedisPenalties } from "./penalties/redis-penalties.js";
import { RedisConnection, type RedisSettings } from "./redis/connection.js";
import { DataLossWatch } from "./redis/data-loss.js";
import { EmbeddedTraffic } from "./traffic/embedded-traffic.js";
import { RedisTraffic } from "./traffic/redis-traffic.js";
import type { TrafficStore } from "./traffic/traffic-store.js";

/** A penalty must reach every replica within a second. */
const REFRESH_MS = 250;

export interface CounterStores {
  readonly counters: CounterStore;
  readonly marks: Marks;
  readonly penalties: PenaltyView;
  readonly traffic: TrafficStore;
  readonly namesById: NameStore;
  /** Absent for the embedded store. */
  readonly redis: RedisConnection | undefined;
  /** Counts what is still waiting to be, and disconnects. */
  close(): Promise<void>;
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
    const penalties = new PenaltyView(new EmbeddedPenalties(Date.now));
    return {
      counters: new EmbeddedCounters(Date.now),
      marks: new EmbeddedMarks(Date.now),
      penalties,
      traffic: new EmbeddedTraffic(),
      namesById: new EmbeddedNames(),
      redis: undefined,
      close: async () => undefined,
    };
  }
  const outage = new Outage("Redis", log);
  const redis = new RedisConnection(redisSettings(url, settings), outage, (ms) => metrics.redisLatency.observe(ms));
  const losses = new DataLossWatch(redis, () => {
    metrics.redisDataLosses.inc();
    log.error({ event: "redis_data_lost" }, "Redis has lost data, so some counts have started afresh");
  });
  const penalties = new PenaltyView(new RedisPenalties(redis), {
    onLoss: () => losses.report(),
    onRestored: (restored) => log.warn({ event: "penalties_restored", restored }, "Penalties that Redis lost are back"),
  });
  const failed = (error: unknown): void => outage.began(error);
  await redis.topology.firstAttempt;
  await redis.check().catch(failed);
  await penalties.refresh().catch(failed);
  void repeat(REFRESH_MS, stop, () => penalties.refresh(), failed);
  void repeat(REFRESH_MS, stop, () => redis.recover(), failed);
  void repeat(SECOND.ms, stop, () => losses.check(), failed);
  const counters = new CachedCounters(new RedisCounters(redis));
  metrics.gauge("uncounted_calls", "Calls that have been answered, and that Redis has yet to count", [], () => [
    [{}, counters.uncounted],
  ]);
  return {
    counters,
    marks: new RedisMarks(redis),
    penalties,
    traffic: new RedisTraffic(redis),
    namesById: new RedisNames(redis),
    redis,
    close: () => counters.flush().then(() => redis.close()),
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
