import type { GroupLimits, Override } from "./active-limits.js";
import { activeLimits, type LimitRecord, type RecordRules } from "./active-limits.js";
import type { Calendar } from "./calendar.js";
import type { Call } from "./call.js";
import { meetsQuota } from "./call.js";
import { isLimited, limitedQuotaOf, type Quota, quotaOf } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Identification } from "./identification.js";
import type { Identity } from "./identity.js";
import { anonymousMessage, consumerMessage, unidentifiedMessage } from "./messages.js";
import type { Enforcement, Observer } from "./observer.js";
import { type Limits, limitsFrom, UNLIMITED } from "./periods.js";
import { addressSubject, consumerSubject } from "./subjects.js";
import { allowed, refused, type Verdict } from "./verdict.js";

export interface ConsumerRules extends RecordRules {
  readonly enabled: boolean;
  readonly anonymousPerHour: number;
  readonly unknownPerMinute: number;
  readonly groups: ReadonlyMap<string, GroupRules>;
  /** What hours and longer windows end on. Without one, a window lasts one period from its first call. */
  readonly calendar: Calendar | undefined;
}

export interface OverrideSource {
  /** It is the same array for as long as the Consumer's overrides are. */
  of(consumerId: string): readonly Override[];
}

export interface GroupRules extends GroupLimits {
  readonly mode: Enforcement;
}

export interface RecordSource {
  /** Undefined until the records have loaded. It is the same array for as long as the Consumer's records are. */
  of(consumerId: string): readonly LimitRecord[] | undefined;
}

const NONE: readonly Override[] = [];
export const NO_OVERRIDES: OverrideSource = { of: () => NONE };

const MAX_SHARED_PLANS = 1000;

export const COUNT_ONLY: Quota = quotaOf(
  "served",
  limitsFrom(() => UNLIMITED),
);

/** The commercial quota: by Consumer, or by address when the caller is not one. */
export class ConsumerQuota {
  private readonly anonymous: Quota;
  private readonly unidentified: Quota;
  private readonly plans = new Map<string, Quota>();
  private readonly quotas = new WeakMap<readonly LimitRecord[], { quota: Quota; from: number; until: number }>();

  constructor(
    private readonly rules: ConsumerRules,
    private readonly records: RecordSource,
    private readonly identification: Identification,
    private readonly stores: FailOpenStores,
    private readonly observer: Observer,
    private readonly now: () => number,
  ) {
    this.anonymous = limitedQuotaOf("served", { hour: rules.anonymousPerHour });
    this.unidentified = limitedQuotaOf("served", { minute: rules.unknownPerMinute });
  }

  appliesTo({ route }: Call): boolean {
    return this.rules.enabled && meetsQuota(route);
  }

  check(call: Call): Promise<Verdict> {
    // Nearly every caller is known, and is spared a wait.
    const known = this.identification.known(call);
    if (known !== undefined) return this.checkAs(call, known);
    return this.identification
      .identify(call)
      .then((caller) => (caller.kind === "refused" ? caller : this.checkAs(call, caller)));
  }

  private checkAs(call: Call, identity: Identity): Promise<Verdict> {
    if (identity.kind === "consumer") return this.checkConsumer(identity.consumerId);
    return identity.kind === "unknown" ? this.checkUnidentified(call) : this.checkAnonymous(call, identity);
  }

  private async checkConsumer(consumerId: string): Promise<Verdict> {
    const subject = consumerSubject(consumerId);
    const quota = this.quotaFor(consumerId);
    const tally = await this.stores.take(subject, quota);
    if (tally.admitted) return allowed("consumer", tally.usages, tally.usages.find(isLimited));
    return refused({ limiter: "consumer", subject, quota, tally }, ({ window }) => consumerMessage(consumerId, window));
  }

  private quotaFor(consumerId: string): Quota {
    const records = this.records.of(consumerId);
    if (records === undefined) {
      // The defaults would be wrong for a Consumer that has records.
      this.observer.failedOpen("records");
      return COUNT_ONLY;
    }
    const now = this.now();
    const cached = this.quotas.get(records);
    if (cached !== undefined && cached.from <= now && now < cached.until) return cached.quota;
    const { limits, until } = activeLimits({ records, overrides: [] }, now, this.rules);
    const quota = this.sharedQuota(limits);
    this.quotas.set(records, { quota, from: now, until });
    return quota;
  }

  /** Most Consumers are on one of a few plans. */
  private sharedQuota(limits: Limits): Quota {
    const plan = Object.values(limits).join();
    const quota = this.plans.get(plan) ?? quotaOf("served", limits);
    if (this.plans.size < MAX_SHARED_PLANS) this.plans.set(plan, quota);
    return quota;
  }

  private async checkAnonymous(call: Call, identity: Identity): Promise<Verdict> {
    const verdict = await this.checkAddress(call, "anonymous", this.anonymous);
    // A 429 would hide from a client that its token has expired, and it would never renew it.
    return verdict.kind === "refused" && identity.kind === "failed" ? { ...verdict, obpAnswer: identity } : verdict;
  }

  private async checkUnidentified(call: Call): Promise<Verdict> {
    const verdict = await this.checkAddress(call, "identity", this.unidentified);
    if (verdict.kind === "allowed") this.observer.failedOpen("identity");
    return verdict;
  }

  private async checkAddress(call: Call, limiter: "anonymous" | "identity", quota: Quota): Promise<Verdict> {
    if (call.client?.exempt) return allowed(limiter, [], undefined);
    const subject = addressSubject(limiter === "anonymous" ? "anonymous" : "unidentified", call);
    const tally = await this.stores.take(subject, quota);
    if (tally.admitted) return allowed(limiter, tally.usages, tally.usages[0]);
    return refused(
      { limiter, subject, quota, tally },
      limiter === "anonymous" ? anonymousMessage : unidentifiedMessage,
    );
  }
}
