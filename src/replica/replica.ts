import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Config } from "../config/config.js";
import type { ConfigWatcher } from "../config/config-watcher.js";
import { connectToObp } from "../obp/connection.js";
import { ConsumerNames } from "../obp/identities/consumer-names.js";
import type { ObpClient } from "../obp/obp-client.js";
import type { Counters } from "../policy/counting.js";
import type { Fallback } from "../policy/fail-open-stores.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import { limiterOf } from "../policy/subjects.js";
import { openCounterStores } from "../stores/counter-stores.js";
import { EmbeddedCounters } from "../stores/counters/embedded-counters.js";
import { openMongo } from "../stores/mongo.js";
import { MongoOverrides } from "../stores/overrides/mongo-overrides.js";
import { embeddedOverrides } from "../stores/overrides/override-store.js";
import { RedisOverrideCopy } from "../stores/overrides/redis-override-copy.js";
import { RecordAudit } from "../stores/records/record-audit.js";
import { RecordSync } from "../stores/records/record-sync.js";
import { TrafficHistory } from "../stores/traffic/traffic-history.js";
import { TrafficMeter } from "../stores/traffic/traffic-meter.js";
import { auditTo } from "../telemetry/audit.js";
import { Metrics } from "../telemetry/metrics.js";
import { openTracer } from "../telemetry/tracing.js";
import { TripLog } from "../telemetry/trip-log.js";
import { ActiveConfig } from "./active-config.js";
import { ConsumerSearch } from "./consumer-search.js";
import { Consumers } from "./consumers.js";
import { CounterImport } from "./counter-import.js";
import { Decider } from "./decider.js";
import { addGauges } from "./gauges.js";
import { Health } from "./health.js";
import { Overrides } from "./overrides.js";
import { Penalties } from "./penalties.js";
import { Records } from "./records.js";
import { Reloader } from "./reloader.js";
import { Reporter } from "./reporter.js";
import { TracedDecider } from "./traced-decider.js";
import { openUsage, type UsageServices } from "./usage/usage.js";

/** Longer than the other replicas take to notice a change. */
const PROPAGATION_MS = 400;

/** What one limiter can do, with no transport. A listener takes the services that it needs. */
export interface Replica {
  readonly decider: Decider;
  readonly consumers: Consumers;
  readonly consumerSearch: ConsumerSearch;
  readonly counterImport: CounterImport;
  readonly records: Records;
  readonly overrides: Overrides;
  readonly penalties: Penalties;
  readonly traffic: TrafficHistory;
  readonly usage: UsageServices;
  readonly config: ActiveConfig;
  readonly health: Health;
  readonly metrics: Metrics;
  /** Sends a request to OBP as it is. */
  readonly obp: Pick<ObpClient, "send">;
  /** Resolves once every replica will have noticed a change that was just made. */
  propagated(): Promise<void>;
  close(): Promise<void>;
}

/** Connects to the stores and to OBP, and runs until `stop`. Resolves even if they are down. */
export async function openReplica(
  initial: Config,
  watcher: ConfigWatcher,
  log: Logger,
  stop: AbortSignal,
): Promise<Replica> {
  const { settings } = initial;
  const now = Date.now;
  const config = new ActiveConfig(initial);
  const metrics = new Metrics();
  const audit = auditTo(log);
  const tracer = await openTracer(log);

  const counterStores = await openCounterStores(settings, metrics, log, stop);
  const { counters, marks, penalties, traffic, namesById, redis } = counterStores;
  const traced = (redis && tracer?.timed(counters, { take: "Redis count", peek: "Redis read" })) ?? counters;
  const stores = new FailOpenStores(traced, marks, () => metrics.failOpens.redis++, localFallback(config));

  const names = new ConsumerNames(stores, namesById);
  const { obp, generation, session, identityEndpoint, identities } = connectToObp(
    settings,
    { stores, names, metrics, log },
    stop,
  );

  const mongo = openMongo(settings["mongodb.url"]);
  const records = new RecordSync(settings, mongo, session, generation, new RecordAudit(audit, stores), log);
  records.start(() => config.rules.mode !== "off", stop);
  const overrideCopy = redis && new RedisOverrideCopy(redis);
  const overrides = mongo ? new MongoOverrides(mongo, log, now, overrideCopy).start(stop) : embeddedOverrides(now);
  const terms = { records: records.store.view, overrides: overrides.view };

  const consumers = new Consumers(config, records, overrides.view, counters, names, audit);
  const meter = new TrafficMeter(traffic, now, stop);
  const usage = openUsage({ config, consumers, names, terms, counters, stores, mongo, metrics, log }, stop);
  const reporter = new Reporter(metrics, meter, usage, new TripLog(stores, log, now), log);
  const dependencies = {
    stores,
    penalties,
    identities: tracer?.timed(identities, { find: "Identity look-up" }) ?? identities,
    ...terms,
    observer: reporter,
    now,
  };
  const health = new Health(config, { obp, generation, identityEndpoint, redis, records, overrides }, log, stop);
  addGauges(metrics, health, config, meter);
  new Reloader(watcher, config, metrics, audit, log).start(stop);

  // With both stores embedded there is no other replica.
  const isAlone = records.isEmbedded && redis === undefined;
  return {
    decider: tracer
      ? new TracedDecider(tracer, config, dependencies, reporter, metrics)
      : new Decider(config, dependencies, reporter, metrics),
    consumers,
    consumerSearch: new ConsumerSearch(consumers, records, names),
    counterImport: new CounterImport(config, session, consumers, counters, audit),
    records: new Records(config, records, overrides.view, consumers),
    overrides: new Overrides(config, overrides, consumers, audit),
    penalties: new Penalties(config, penalties, audit),
    traffic: new TrafficHistory(traffic, now),
    usage,
    config,
    health,
    metrics,
    obp,
    propagated: async () => (isAlone ? undefined : sleep(PROPAGATION_MS)),
    close: async () => {
      await Promise.all([counterStores.close(), records.store.close(), obp.close(), usage.close(), tracer?.close()]);
      await mongo?.close();
    },
  };
}

/** For the limiters that redis.count_locally_when_down names. Its memory is taken only when it is first needed. */
function localFallback(config: ActiveConfig): Fallback {
  let counters: Counters | undefined;
  return (subject) => {
    const limiters: readonly string[] = config.settings["redis.count_locally_when_down"];
    if (limiters.length === 0 || !limiters.includes(limiterOf(subject))) return undefined;
    counters ??= new EmbeddedCounters(Date.now);
    return counters;
  };
}
