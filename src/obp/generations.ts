// All that differs between the generations of OBP, and how the limiter finds out which one it has.

import type { Logger } from "pino";
import { SECOND } from "../policy/periods.js";
import type { ObpClient } from "./obp-client.js";
import type { SyncSession } from "./sync-session.js";

export interface Generation {
  readonly name: "v6" | "v7";
  /** The endpoint that says whose a credential is, its field for the name, and its function's name in OBP's props. */
  readonly identityPath: string;
  readonly nameField: string;
  readonly identityFunction: string;
  /** The Scope without which a Consumer is not named. */
  readonly namingScope: string | undefined;
  /** How many look-ups one replica may have at OBP at once. */
  readonly maxLookUps: number;
  /** Whether one call lists every record. Otherwise they are listed by Consumer. */
  readonly hasRecordsFeed: boolean;
  /** Whether a 0 in a record means no limit. Otherwise it blocks. */
  readonly zeroIsUnlimited: boolean;
  readonly acceptsOAuth1: boolean;
  /** Whether the identity endpoint names a caller that has a certificate and no user. */
  readonly namesByCertificate: boolean;
  /** Whether it has penalties, self-service limits and login limits of its own, besides the quota. */
  readonly hasAllLimiters: boolean;
  /** Whether its counters include the periods that have no limit. */
  readonly countsEveryPeriod: boolean;
  /** The functions that the limiter calls often, by their names in rate_limiting.exclude_endpoints. */
  readonly functionsToExclude: readonly string[];
}

export const V7: Generation = {
  name: "v7",
  identityPath: "/obp/v7.0.0/consumers/current/identity",
  nameField: "consumer_name",
  identityFunction: "getCurrentConsumerIdentity",
  namingScope: undefined,
  maxLookUps: 256,
  hasRecordsFeed: true,
  zeroIsUnlimited: false,
  acceptsOAuth1: false,
  namesByCertificate: true,
  hasAllLimiters: true,
  countsEveryPeriod: true,
  functionsToExclude: [
    "getCurrentConsumerIdentity",
    "getConsumerRateLimits",
    "getCallsLimit",
    "getConsumerCallCounters",
  ],
};

export const V6: Generation = {
  name: "v6",
  identityPath: "/obp/v6.0.0/consumers/current",
  nameField: "app_name",
  identityFunction: "getCurrentConsumer",
  namingScope: "CanGetCurrentConsumer",
  // With its default database pool it stalls at about 20 calls, and a fleet has at least three replicas.
  maxLookUps: 4,
  hasRecordsFeed: false,
  zeroIsUnlimited: true,
  acceptsOAuth1: true,
  namesByCertificate: false,
  hasAllLimiters: false,
  countsEveryPeriod: false,
  functionsToExclude: ["getCurrentConsumer", "getConsumers", "getCallsLimit", "getConsumerCallCounters"],
};

export const GENERATIONS: readonly Generation[] = [V7, V6];

const PROBE = { method: "GET", headers: [], timeoutMs: 10 * SECOND.ms, maxBytes: 128 * 1024 };
const RECHECK_MS = 10 * SECOND.ms;

const LEAVE_THE_QUOTA =
  "set use_consumer_limits: false, which leaves the quota to OBP and runs the other three limiters";

/** This OBP cannot say who is calling, so the limiter cannot keep its quota. */
export class ObpCannotName extends Error {
  constructor(
    readonly reason: string,
    /** What would mend it. */
    readonly remedy: string,
  ) {
    super(`${reason}. You can ${remedy}; or ${LEAVE_THE_QUOTA}`);
  }

  get choices(): string {
    return `${this.remedy}; or ${LEAVE_THE_QUOTA}`;
  }
}

export class ObpTooOld extends ObpCannotName {
  constructor(obp: ObpClient) {
    const [newest, older] = GENERATIONS.map(({ identityPath }) => obp.apiPath(identityPath));
    super(
      `${obp.origin} answers 404 to GET ${newest} and to GET ${older}, so it cannot say who is calling`,
      "check obp.url and apiPathZero; or upgrade OBP, and keep v6.0.0 enabled",
    );
  }
}

export class ObpNotPrepared extends ObpCannotName {
  constructor(obp: ObpClient) {
    super(
      `${obp.origin} is of generation ${V6.name} and is not prepared, so it does not say who is calling`,
      "run `obp-limiter obp prepare` and set allow_entitlements_or_scopes=true on OBP; or upgrade OBP",
    );
  }
}

/** Which generation this OBP is. It asks again from time to time, so that an upgrade needs no restart here. */
export class ObpGeneration {
  /** Undefined until OBP has answered. */
  current: Generation | undefined;
  private checkedAt = Number.NEGATIVE_INFINITY;
  private detecting: Promise<Generation> | undefined;

  constructor(
    private readonly obp: ObpClient,
    private readonly log: Logger,
  ) {}

  /** Does not wait for OBP once it has answered. */
  async get(): Promise<Generation> {
    if (this.current === undefined) return this.detect();
    this.recheck();
    return this.current;
  }

  /** Asks in the background, unless it has just asked. A rollback from v7 needs no check: the next look-up gets a 404. */
  recheck(): void {
    if (this.current !== V7 && performance.now() >= this.checkedAt + RECHECK_MS) this.detect().catch(() => undefined);
  }

  /** Rejects with ObpNotPrepared when OBP will not name even the limiter's own Consumer. */
  async requirePrepared(session: SyncSession): Promise<void> {
    const { identityPath, namingScope } = await this.get();
    if (namingScope === undefined) return;
    const { status, body } = await session.get(identityPath);
    if (status === 403 && body.includes(namingScope)) throw new ObpNotPrepared(this.obp);
  }

  /** Asks OBP now. Single-flight. Rejects with the cause when OBP is down or too old. */
  detect(): Promise<Generation> {
    this.detecting ??= this.ask().finally(() => {
      this.checkedAt = performance.now();
      this.detecting = undefined;
    });
    return this.detecting;
  }

  private async ask(): Promise<Generation> {
    for (const generation of GENERATIONS) {
      const path = this.obp.apiPath(generation.identityPath);
      const { status } = await this.obp.send({ ...PROBE, path });
      if (status === 404) continue;
      // With no credential, OBP refuses. Anything else is a proxy's answer, or a failure.
      if (![400, 401, 403, 429].includes(status)) throw new Error(`GET ${path} answered ${status}`);
      if (generation !== this.current) {
        this.log.info(
          { event: "obp_generation", generation: generation.name },
          `OBP is of generation ${generation.name}`,
        );
      }
      this.current = generation;
      return generation;
    }
    throw new ObpTooOld(this.obp);
  }
}
