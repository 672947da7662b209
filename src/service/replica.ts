import type { Logger } from "pino";
import { ConsumerNames } from "../caller/consumer-names.js";
import { IdentityEndpoint } from "../caller/identity-endpoint.js";
import { KeySet } from "../caller/key-set.js";
import { KnownIdentities } from "../caller/known-identities.js";
import { OAuth2Clients } from "../caller/oauth2-clients.js";
import { SharedAnswers } from "../caller/shared-answers.js";
import type { Config } from "../config/config.js";
import { needsRestart, type Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import { check, type Policy } from "../envoy/check.js";
import type { CheckRequest, CheckResponse } from "../envoy/check-codec.js";
import type { Checker } from "../envoy/unary-adapter.js";
import { ObpClient } from "../obp/obp-client.js";
import { type Audit, auditTo } from "../operator/audit.js";
import type { Metrics } from "../operator/metrics.js";
import { Outage } from "../operator/outage.js";
import { Reporter } from "../operator/reporter.js";
import { TripLog } from "../operator/trip-log.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import { SECOND } from "../policy/periods.js";
import type { World } from "../policy/pipeline.js";
import { RecordAudit } from "../records/record-audit.js";
import { repeat } from "../timing/repeat.js";
import { TrafficMeter } from "../traffic/traffic-meter.js";
import type { CounterStores } from "./counter-stores.js";
import { IdentityProbe } from "./identity-probe.js";
import { policyOf } from "./policy-of.js";
import { RecordKeeper } from "./record-keeper.js";

/** One limiter, wired to its stores and to OBP, without its listeners. It runs until `stop`. */
export class Replica implements Checker {
  readonly obp: ObpClient;
  readonly records: RecordKeeper;
  policy: Policy;
  readonly world: World;
  readonly audit: Audit;
  readonly names: ConsumerNames;
  readonly identityEndpoint: IdentityEndpoint;
  readonly traffic: TrafficMeter;
  readonly startedAt = Date.now();
  reloadFailing = false;
  private readonly reporter: Reporter;
  private readonly probe: IdentityProbe;
  private hasBeenReady = false;

  constructor(
    public config: Config,
    readonly stores: CounterStores,
    readonly metrics: Metrics,
    readonly log: Logger,
    stop: AbortSignal,
  ) {
    const now = Date.now;
    this.obp = new ObpClient(config.settings["obp.url"] ?? "", obpAuthorities(config.settings));
    const failOpen = new FailOpenStores(stores.counters, stores.marks, () => metrics.failOpens.redis++);
    this.audit = auditTo(log);
    this.records = new RecordKeeper(config.settings, this.obp, new RecordAudit(this.audit, failOpen), log);
    this.names = new ConsumerNames(failOpen);
    const identityOutage = new Outage("OBP's identity endpoint", log);
    const endpoint = new IdentityEndpoint(this.obp, identityOutage, this.names, (result) => metrics.lookUps[result]++);
    this.identityEndpoint = endpoint;
    this.traffic = new TrafficMeter(stores.traffic, now, stop);
    const keySets = config.settings["oauth2.jwk_set.url"].map((url) => new KeySet(url, this.obp, log, stop));
    this.reporter = new Reporter(metrics, this.traffic, new TripLog(failOpen, log, now), log);
    this.probe = new IdentityProbe(endpoint);
    this.world = {
      stores: failOpen,
      penalties: stores.penalties,
      identities: new KnownIdentities(endpoint, new SharedAnswers(failOpen), new OAuth2Clients(keySets), now),
      records: this.records.store.view,
      observer: this.reporter,
      now,
    };
    this.policy = policyOf(config, this.world, metrics);

    this.records.start(() => this.policy.rules.mode !== "off", stop);
    const probe = async (): Promise<void> => (this.needsObp() ? this.probe.run() : undefined);
    void repeat(SECOND.ms, stop, probe, (error) => identityOutage.began(error));
  }

  check(request: CheckRequest): Promise<CheckResponse> {
    return check(request, this.policy, this.reporter);
  }

  broke(error: unknown): void {
    this.reporter.broke(error);
  }

  /** Counters, known credentials and records all stay, and so do the settings that take a restart. */
  reconfigure(config: Config): void {
    const inUse = Object.entries(this.config.settings).filter(([name]) => needsRestart(name));
    const rules = Object.entries(config.settings).filter(([name]) => !needsRestart(name));
    this.config = { ...config, settings: Object.fromEntries([...rules, ...inUse]) as Settings };
    this.policy = policyOf(this.config, this.world, this.metrics);
  }

  /** Why the replica is not ready. Once it has been, no outage makes it unready again. */
  waitingFor(): string[] {
    if (this.hasBeenReady) return [];
    const reasons = [
      // A rollout must not replace replicas that limit with ones that cannot.
      this.policy.rules.mode === "off" ? undefined : this.stores.redis?.mistake,
      ...(this.needsObp() ? [this.probe.waitingFor, this.records.waitingFor()] : []),
    ].filter((reason) => reason !== undefined);
    this.hasBeenReady = reasons.length === 0;
    return reasons;
  }

  parts(): Record<string, Outage | "embedded" | "off"> {
    const { stores, records } = this;
    return {
      Redis: stores.redis?.outage ?? "embedded",
      MongoDB: records.isEmbedded ? "embedded" : records.storeOutage,
      OBP: this.identityEndpoint.outage,
      Mirror: records.session === undefined ? "off" : records.mirrorOutage,
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.records.store.close(), this.obp.close()]);
  }

  private needsObp(): boolean {
    return this.policy.rules.mode !== "off" && this.policy.rules.consumer.enabled;
  }
}
