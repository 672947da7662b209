import type { Call } from "./call.js";
import { isLogin, meetsQuota } from "./call.js";
import type { ConsumerPlans, ConsumerRules, GroupRules } from "./consumer-plans.js";
import type { GroupCharge, Quota, Tally, Usage } from "./counting.js";
import { closestToFull, hasRoom, isLimited, limitedQuotaOf, quotaOf } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Identification } from "./identification.js";
import type { Identity, Unknown } from "./identity.js";
import { ANONYMOUS } from "./identity.js";
import { anonymousMessage, consumerMessage, groupMessage, unidentifiedMessage, withCost } from "./messages.js";
import type { Observer } from "./observer.js";
import { tripInShadow } from "./observer.js";
import { NO_LIMITS } from "./periods.js";
import { addressSubject, consumerSubject, groupSubject } from "./subjects.js";
import type { Verdict } from "./verdict.js";
import { allowed, refused, retryAfter } from "./verdict.js";

export const COUNT_ONLY: Quota = quotaOf("served", NO_LIMITS);

/** What a call is taken from. A subject that is not limited here has a quota with no windows. */
interface Charge {
  readonly limiter: "consumer" | "anonymous" | "identity";
  readonly subject: string;
  readonly quota: Quota;
  readonly group: (GroupCharge & { readonly name: string }) | undefined;
}

const NOT_LIMITED: Quota = quotaOf("served", {});

/** The commercial quota, and the limits of the route's group: by Consumer, or by address when the caller is not one. */
export class ConsumerQuota {
  private readonly anonymous: Quota;
  private readonly unidentified: Quota;
  private readonly groupsByAddress: ReadonlyMap<string, Quota>;

  constructor(
    private readonly rules: ConsumerRules,
    private readonly plans: ConsumerPlans,
    private readonly identification: Identification,
    private readonly stores: FailOpenStores,
    private readonly observer: Observer,
  ) {
    const { anonymousPerHour, unknownPerMinute, groups, calendar } = rules;
    this.anonymous = limitedQuotaOf("served", { hour: anonymousPerHour }, calendar);
    this.unidentified = limitedQuotaOf("served", { minute: unknownPerMinute });
    this.groupsByAddress = new Map(
      Array.from(groups, ([name, { limits }]) => [name, limitedQuotaOf("served", limits, calendar)]),
    );
  }

  appliesTo({ route }: Call): boolean {
    return route.group !== undefined || (this.rules.enabled && meetsQuota(route));
  }

  check(call: Call): Promise<Verdict> {
    // Nearly every caller is known, and is spared a wait.
    const known = isLogin(call.route) ? ANONYMOUS : this.identification.known(call);
    if (known !== undefined) return this.checkAs(call, known);
    return this.identification
      .identify(call)
      .then((caller) => (caller.kind === "refused" ? caller : this.checkAs(call, caller)));
  }

  /** Whether the quota would refuse the caller now. Counts nothing. */
  async wouldRefuse(call: Call, caller: Identity): Promise<boolean> {
    const { subject, quota } = this.chargeFor(call, caller);
    const { usages } = await this.stores.peek(subject, quota);
    return !usages.every((usage) => hasRoom(usage, call.route.cost ?? 1));
  }

  private async checkAs(call: Call, caller: Identity): Promise<Verdict> {
    const charge = this.chargeFor(call, caller);
    const tally = await this.take(charge, call.route.cost ?? 1);
    const verdict = this.verdictOn(call, caller, charge, tally);
    if (verdict.kind === "refused") {
      // A 429 would hide from a client that its token has expired, and it would never renew it.
      return caller.kind === "failed" ? { ...verdict, obpAnswer: caller } : verdict;
    }
    if (caller.kind === "unknown") {
      this.observer.failedOpen("identity");
      void this.countWhenNamed(call, caller);
    }
    return verdict;
  }

  private chargeFor(call: Call, caller: Identity): Charge {
    const { route, client } = call;
    const hasQuota = this.rules.enabled && meetsQuota(route);
    const group = route.group === undefined ? undefined : this.rules.groups.get(route.group);
    if (caller.kind === "consumer") {
      const { consumerId } = caller;
      const subject = consumerSubject(consumerId);
      const quota = hasQuota ? this.plans.quotaOf(consumerId) : NOT_LIMITED;
      return {
        limiter: "consumer",
        subject,
        quota,
        group: group && groupCharge(group, subject, this.plans.groupQuotaOf(consumerId, group)),
      };
    }
    const isAnonymous = caller.kind === "anonymous" || caller.kind === "failed";
    const limiter = isAnonymous ? "anonymous" : "identity";
    const subject = addressSubject(isAnonymous ? "anonymous" : "unidentified", call);
    if (client?.exempt) return { limiter, subject, quota: NOT_LIMITED, group: undefined };
    const ceiling = isAnonymous ? this.anonymous : this.unidentified;
    const inGroup = group && groupCharge(group, subject, this.groupsByAddress.get(group.name) ?? NOT_LIMITED);
    return { limiter, subject, quota: hasQuota ? ceiling : NOT_LIMITED, group: inGroup };
  }

  private take({ subject, quota, group }: Charge, cost: number): Promise<Tally> {
    if (group === undefined || group.quota.windows.length === 0) return this.stores.take(subject, quota, cost);
    // A blocked quota refuses first, or a suspension would be put down to the group.
    if (quota.blockedBy !== undefined) return this.stores.take(subject, quota, cost);
    const needsBoth = quota.windows.length > 0 && group.quota.blockedBy === undefined;
    return needsBoth ? this.stores.take(subject, quota, cost, group) : this.takeApart(subject, quota, cost, group);
  }

  /** At most one of the two needs a counter, so nothing can come between them. */
  private async takeApart(subject: string, quota: Quota, cost: number, group: GroupCharge): Promise<Tally> {
    const inGroup = await this.stores.take(group.subject, group.quota, cost);
    if (!inGroup.admitted && group.enforced) return { admitted: false, usages: [], group: inGroup };
    return { ...(await this.stores.take(subject, quota, cost)), group: inGroup };
  }

  private verdictOn(call: Call, caller: Identity, charge: Charge, tally: Tally): Verdict {
    const { limiter, subject, quota, group } = charge;
    const { admitted, usages, group: inGroup } = tally;
    const { cost = 1 } = call.route;
    const consumerId = caller.kind === "consumer" ? caller.consumerId : undefined;
    const quotaRefused = !admitted && !usages.every((usage) => hasRoom(usage, cost));
    const own: Verdict = quotaRefused
      ? refused({ limiter, subject, quota, tally, cost }, (shown) =>
          withCost(quotaMessage(limiter, consumerId, shown), cost),
        )
      : allowed(limiter, usages, usages.find(isLimited));
    if (group === undefined || inGroup === undefined || (quotaRefused && !group.enforced)) return own;

    const { name } = group;
    const both = { group: name, usages, groupUsages: inGroup.usages };
    if (!inGroup.admitted) {
      const retryAfterMs = retryAfter(admitted ? inGroup.usages : [...usages, ...inGroup.usages], cost);
      if (own.kind === "refused") return { ...own, ...both, retryAfterMs };
      const trip = { limiter: "group", subject: group.subject, quota: group.quota, tally: inGroup, cost } as const;
      const refusal = {
        ...refused(trip, ({ window }) => withCost(groupMessage(name, consumerId, window), cost)),
        ...both,
        retryAfterMs,
      };
      if (group.enforced) return refusal;
      tripInShadow(call, refusal, this.observer);
    }
    if (!group.enforced || own.kind === "refused") return own;
    const shown = closestToFull([own.shown, inGroup.usages.find(isLimited)].filter((usage) => usage !== undefined));
    return { kind: "allowed", limiter, shown, ...both };
  }

  /** The call has been served, so it counts even past the limit. */
  private async countWhenNamed(call: Call, { late }: Unknown): Promise<void> {
    const caller = await late;
    if (caller?.kind !== "consumer") return;
    const { subject, quota, group } = this.chargeFor(call, caller);
    const count = (subject: string, quota: Quota): Promise<Tally> =>
      this.stores.take(subject, { ...quota, counts: "attempts" }, call.route.cost);
    const [own, inGroup] = await Promise.all([count(subject, quota), group && count(group.subject, group.quota)]);
    if (!own.admitted || (group?.enforced && !inGroup?.admitted)) await this.identification.suspect(call);
  }
}

function groupCharge({ name, mode }: GroupRules, owner: string, quota: Quota): Charge["group"] {
  return { name, subject: groupSubject(name, owner), quota, enforced: mode === "enforce" };
}

function quotaMessage(limiter: Charge["limiter"], consumerId: string | undefined, shown: Usage): string {
  if (consumerId !== undefined) return consumerMessage(consumerId, shown.window);
  return limiter === "anonymous" ? anonymousMessage(shown) : unidentifiedMessage(shown);
}
