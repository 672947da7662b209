import type { Logger } from "pino";
import { repeat } from "../base/loops.js";
import type { Outage } from "../base/outage.js";
import type { ObpGeneration } from "../obp/generations.js";
import type { IdentityEndpoint } from "../obp/identities/identity-endpoint.js";
import { IdentityProbe } from "../obp/identities/identity-probe.js";
import type { ObpClient } from "../obp/obp-client.js";
import { SECOND } from "../policy/periods.js";
import type { OverrideStore } from "../stores/overrides/override-store.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { RedisConnection } from "../stores/redis/connection.js";
import type { ActiveConfig } from "./active-config.js";

/** What a replica is connected to. Only `Health` and `doctor` use these directly. */
export interface Connections {
  readonly obp: ObpClient;
  readonly generation: ObpGeneration;
  readonly identityEndpoint: IdentityEndpoint;
  /** Absent when the counters are embedded. */
  readonly redis: RedisConnection | undefined;
  readonly records: RecordSync;
  readonly overrides: OverrideStore;
}

export type PartState = Outage | "embedded" | "off";

/** Whether a replica is ready, and how each thing that it needs is doing. */
export class Health {
  readonly startedAt = Date.now();
  private readonly probe: IdentityProbe;
  private hasBeenReady = false;

  constructor(
    readonly config: ActiveConfig,
    readonly connections: Connections,
    log: Logger,
    stop: AbortSignal,
  ) {
    const { identityEndpoint, generation, records } = connections;
    this.probe = new IdentityProbe(identityEndpoint, records.session, log);
    const probe = async (): Promise<void> => {
      // Without this, only a look-up would notice an upgrade.
      if (config.rules.mode !== "off") generation.recheck();
      if (this.needsObp() && !this.hasBeenReady) await this.probe.run();
    };
    void repeat(SECOND.ms, stop, probe, (error) => identityEndpoint.outage.began(error));
  }

  /** Why the replica is not ready. Once it has been, no outage makes it unready again. */
  waitingFor(): string[] {
    if (this.hasBeenReady) return [];
    const { redis, records, overrides } = this.connections;
    const reasons = [
      // A rollout must not replace replicas that limit with ones that cannot.
      this.config.rules.mode === "off" ? undefined : (redis?.settingsError ?? overrides.waitingFor()),
      this.needsObp() ? (this.probe.waitingFor() ?? records.waitingFor()) : undefined,
    ].filter((reason) => reason !== undefined);
    this.hasBeenReady = reasons.length === 0;
    return reasons;
  }

  parts(): Record<"Redis" | "MongoDB" | "OBP" | "Mirror", PartState> {
    const { redis, records, overrides, identityEndpoint } = this.connections;
    const mongo = !records.storeOutage.error && overrides.outage?.error ? overrides.outage : records.storeOutage;
    return {
      Redis: redis?.outage ?? "embedded",
      MongoDB: records.isEmbedded ? "embedded" : mongo,
      OBP: identityEndpoint.outage,
      Mirror: records.session === undefined ? "off" : records.mirrorOutage,
    };
  }

  /** The times are when this replica last knew its records to be current, and when any last mirrored OBP's. */
  recordsState(): { count: number; refreshedAt: number | undefined; mirroredAt: number | undefined } {
    const { store, refreshedAt } = this.connections.records;
    return { count: store.view.stored.size, refreshedAt, mirroredAt: store.mirroredAt };
  }

  private needsObp(): boolean {
    const { mode, consumer } = this.config.rules;
    return mode !== "off" && (consumer.enabled || consumer.groups.size > 0);
  }
}

export function failureOf(part: PartState): Error | undefined {
  return typeof part === "string" ? undefined : part.error;
}
