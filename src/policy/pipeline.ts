import { AuthenticationLimiter, type AuthenticationRules } from "./authentication.js";
import { type Call, SIGNAL_SCOPE } from "./call.js";
import { ConsumerQuota, type ConsumerRules, type Records } from "./consumer-quota.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import { Identification, type IdentityRules } from "./identification.js";
import type { Identities, Identity } from "./identity.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
import { checkPenalty, type Penalties, type Penalty } from "./penalty.js";
import { SelfServiceLimiter, type SelfServiceRules } from "./self-service.js";
import { SignalChannels } from "./signal-channels.js";
import { UNTOUCHED, type Verdict } from "./verdict.js";

export interface Rules {
  readonly mode: Enforcement | "off";
  readonly selfService: SelfServiceRules;
  readonly channelTtlMs: number;
  readonly authentication: AuthenticationRules;
  readonly identity: IdentityRules;
  readonly consumer: ConsumerRules;
}

/** Everything with state. It outlives a pipeline, which is built anew when the rules change. */
export interface World {
  readonly stores: FailOpenStores;
  readonly penalties: Penalties;
  readonly identities: Identities;
  readonly records: Records;
  readonly observer: Observer;
  readonly now: () => number;
}

/** The limiters in OBP's order: penalty, self-service, authentication, Consumer quota. The first refusal ends it. */
export class Pipeline {
  private readonly selfService: SelfServiceLimiter;
  private readonly channels: SignalChannels;
  private readonly authentication: AuthenticationLimiter;
  private readonly identification: Identification;
  private readonly quota: ConsumerQuota;

  constructor(
    private readonly rules: Rules,
    private readonly world: World,
  ) {
    const { stores, identities, records, observer, now } = world;
    this.selfService = new SelfServiceLimiter(rules.selfService, stores, observer);
    this.channels = new SignalChannels(rules.channelTtlMs, stores);
    this.authentication = new AuthenticationLimiter(rules.authentication, stores, observer);
    this.identification = new Identification(rules.identity, identities, this.authentication, stores, now);
    this.quota = new ConsumerQuota(rules.consumer, records, stores, observer, now);
  }

  /** Outside enforce mode, only a penalty refuses. */
  decide(call: Call): Promise<Verdict> {
    const { penalties, now } = this.world;
    const penalty = call.client && !call.route.managesPenalties ? penalties.on(call.client.address) : undefined;
    return penalty === undefined ? this.limitInMode(call, now()) : this.limitPenalised(call, penalty, now());
  }

  private async limitPenalised(call: Call, penalty: Penalty, startedAt: number): Promise<Verdict> {
    return (await checkPenalty(this.world.stores, penalty)) ?? this.limitInMode(call, startedAt);
  }

  private limitInMode(call: Call, startedAt: number): Promise<Verdict> {
    const deciding = this.limit(call, startedAt);
    if (this.rules.mode === "enforce") return deciding;
    return deciding.then((verdict) => {
      if (verdict.kind === "allowed") return verdict;
      tripInShadow(call, verdict, this.world.observer);
      return UNTOUCHED;
    });
  }

  private limit(call: Call, startedAt: number): Promise<Verdict> {
    const { scope, login } = call.route;
    if (scope !== undefined && this.rules.selfService.enabled) return this.limitSelfService(call, scope, startedAt);
    return login === undefined ? this.limitCaller(call, startedAt) : this.limitLogin(call, startedAt);
  }

  private async limitSelfService(call: Call, scope: string, startedAt: number): Promise<Verdict> {
    if (scope === SIGNAL_SCOPE && !(await this.channels.isNew(call))) return this.limitCaller(call, startedAt);
    const verdict = await this.selfService.check(
      call,
      scope,
      call.client ? undefined : await this.consumerOf(call, startedAt),
    );
    if (verdict.kind === "refused") return verdict;
    const next = await this.limitCaller(call, startedAt);
    return next.kind === "refused" || verdict.shown === undefined ? next : verdict;
  }

  private async limitLogin(call: Call, startedAt: number): Promise<Verdict> {
    const checksAnothers = call.route.login === "verify_credentials";
    // Each asker has its own count, or anyone could shut any account out of the identity provider.
    const asker =
      checksAnothers && this.rules.authentication.enabled ? await this.consumerOf(call, startedAt) : undefined;
    const verdict = await this.authentication.attempt(call, asker);
    // A login is never looked up, since that would be a second attempt.
    return verdict.kind === "allowed" && (checksAnothers || call.route.doubtful)
      ? this.limitCaller(call, startedAt)
      : verdict;
  }

  private async consumerOf(call: Call, startedAt: number): Promise<string | undefined> {
    const { identity } = await this.identification.find(call, startedAt);
    if (identity.kind !== "consumer") return undefined;
    call.findings.caller = identity;
    return identity.consumerId;
  }

  private limitCaller(call: Call, startedAt: number): Promise<Verdict> {
    const guardsGateway = call.credential?.fromGateway && this.rules.authentication.enabled;
    if (!this.hasQuota(call) && !guardsGateway && !this.followsChannel(call)) return Promise.resolve(UNTOUCHED);
    const known = this.identification.known(call);
    return known === undefined ? this.limitStranger(call, startedAt) : this.limitIdentified(call, known);
  }

  private async limitStranger(call: Call, startedAt: number): Promise<Verdict> {
    const { identity, costLookUp } = await this.identification.find(call, startedAt);
    if (identity.kind === "refused") return identity;
    const verdict = await this.limitIdentified(call, identity);
    if (costLookUp && verdict.kind === "refused") await this.identification.chargeWastedLookUp(call);
    return verdict;
  }

  private limitIdentified(call: Call, identity: Identity): Promise<Verdict> {
    call.findings.caller = identity;
    // Nearly every call, so it is spared an async function's allocations.
    const quotaAlone = identity.kind !== "failed" && call.channel === undefined && this.hasQuota(call);
    return quotaAlone ? this.quota.check(call, identity) : this.limitInFull(call, identity);
  }

  private async limitInFull(call: Call, identity: Identity): Promise<Verdict> {
    if (identity.kind === "failed" && call.credential?.fromGateway) {
      const attempt = await this.authentication.attempt(call);
      if (attempt.kind === "refused") return attempt;
    }
    const verdict = this.hasQuota(call) ? await this.quota.check(call, identity) : UNTOUCHED;
    if (this.followsChannel(call) && verdict.kind === "allowed" && identity.kind === "consumer") {
      await this.channels.follow(call, call.channel);
    }
    return verdict;
  }

  private hasQuota(call: Call): boolean {
    return this.rules.consumer.enabled && !call.route.exempt;
  }

  private followsChannel(call: Call): call is Call & { channel: string } {
    return call.channel !== undefined && this.rules.selfService.enabled;
  }
}
