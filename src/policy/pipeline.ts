import { AuthenticationLimiter, type AuthenticationRules } from "./authentication.js";
import type { Call } from "./call.js";
import type { ConsumerRules, OverrideSource, RecordSource } from "./consumer-plans.js";
import { ConsumerPlans } from "./consumer-plans.js";
import { ConsumerQuota } from "./consumer-quota.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import { Identification, type IdentityRules } from "./identification.js";
import type { Identities } from "./identity.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
import type { PenaltySource } from "./penalty.js";
import { PenaltyLimiter } from "./penalty.js";
import { SelfServiceLimiter, type SelfServiceRules } from "./self-service.js";
import { SignalChannels } from "./signal-channels.js";
import type { Refused } from "./verdict.js";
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
export interface Dependencies {
  readonly stores: FailOpenStores;
  readonly penalties: PenaltySource;
  readonly identities: Identities;
  readonly records: RecordSource;
  readonly overrides: OverrideSource;
  readonly observer: Observer;
  readonly now: () => number;
}

/** Takes a call through the four limiters, and gives one verdict. */
export class Pipeline {
  private readonly penalty: PenaltyLimiter;
  private readonly selfService: SelfServiceLimiter;
  private readonly authentication: AuthenticationLimiter;
  private readonly quota: ConsumerQuota;
  private readonly identification: Identification;
  private readonly channels: SignalChannels;
  private readonly observer: Observer;

  constructor(
    private readonly rules: Rules,
    { stores, penalties, identities, records, overrides, observer, now }: Dependencies,
  ) {
    const loginsTripped = (call: Call): Promise<Refused | undefined> => this.authentication.addressTripped(call);
    const identification = new Identification(rules.identity, identities, loginsTripped, stores, now);
    this.identification = identification;
    this.channels = new SignalChannels(rules.channelTtlMs, identification, stores);
    this.penalty = new PenaltyLimiter(penalties, stores);
    this.selfService = new SelfServiceLimiter(rules.selfService, this.channels, identification, stores, observer);
    const plans = new ConsumerPlans(rules.consumer, records, overrides, observer, now);
    this.quota = new ConsumerQuota(rules.consumer, plans, identification, stores, observer);
    this.authentication = new AuthenticationLimiter(rules.authentication, identification, this.quota, stores, observer);
    this.observer = observer;
  }

  /** The limiters in the spec's order. The first refusal ends it. */
  async decide(call: Call): Promise<Verdict> {
    const penalty = this.penalty.penaltyOn(call);
    const penalised = penalty === undefined ? UNTOUCHED : await this.penalty.check(call, penalty);
    if (penalised.kind === "refused") return penalised;
    call.readContents?.();

    const selfService = this.selfService.appliesTo(call) ? await this.selfService.check(call) : UNTOUCHED;
    if (selfService.kind === "refused") return this.refuse(call, selfService);

    const login = this.authentication.appliesTo(call) ? await this.authentication.check(call) : UNTOUCHED;
    if (login.kind === "refused") return this.refuse(call, login);

    const quota = this.quota.appliesTo(call) ? await this.quota.check(call) : undefined;
    if (quota?.kind === "refused") return this.refuse(call, quota);
    call.findings.quota = quota;

    if (call.channel !== undefined && this.rules.selfService.enabled) await this.channels.follow(call, call.channel);
    // The headers describe a self-service scope if there is one, else the quota or the group, else the login.
    return selfService.shown === undefined ? (quota ?? login) : selfService;
  }

  /** Every refusal but a penalty's ends here. Outside enforce mode, it is only noted. */
  private async refuse(call: Call, refusal: Refused): Promise<Verdict> {
    await this.identification.chargeWastedLookUp(call);
    if (this.rules.mode === "enforce") return refusal;
    tripInShadow(call, refusal, this.observer);
    return UNTOUCHED;
  }
}
