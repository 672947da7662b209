import { countAttempt } from "./attempts.js";
import type { Call } from "./call.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import { selfServiceMessage, selfServiceWarning } from "./messages.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
import { allowed, UNTOUCHED, type Verdict } from "./verdict.js";

export interface ScopeRules {
  readonly mode: Enforcement;
  readonly perAddress: { readonly minute: number; readonly hour: number; readonly day: number };
  readonly global: { readonly hour: number };
}

export interface SelfServiceRules {
  readonly enabled: boolean;
  readonly announcedFrom: string | undefined;
  readonly scopes: ReadonlyMap<string, ScopeRules>;
}

/** Counts, by address, the calls that anyone can make before the bank has granted them anything. */
export class SelfServiceLimiter {
  private readonly scopes = new Map<string, { mode: Enforcement; perAddress: Quota; global: Quota }>();

  constructor(
    private readonly rules: SelfServiceRules,
    private readonly stores: FailOpenStores,
    private readonly observer: Observer,
  ) {
    for (const [name, { mode, perAddress, global }] of rules.scopes) {
      this.scopes.set(name, {
        mode,
        perAddress: limitedQuotaOf("attempts", perAddress),
        global: limitedQuotaOf("attempts", global),
      });
    }
  }

  /** `consumerId` stands in for the address of a call that has none. */
  async check(call: Call, scope: string, consumerId: string | undefined): Promise<Verdict> {
    const { client } = call;
    const limits = this.scopes.get(scope);
    if (limits === undefined) return UNTOUCHED;
    const caller = client ? `address:${client.group}` : consumerId && `consumer:${consumerId}`;
    const charges = [
      { subject: caller && !client?.exempt ? `self_service:${scope}:${caller}` : undefined, quota: limits.perAddress },
      { subject: `self_service:${scope}:global`, quota: limits.global },
    ];
    const verdict = await countAttempt(this.stores, "self_service", charges, (shown) =>
      selfServiceMessage(scope, shown),
    );
    if (verdict.kind === "allowed") return verdict;
    const refusal = { ...verdict, scope };
    if (limits.mode === "enforce") return refusal;
    tripInShadow(call, refusal, this.observer);
    const warning = selfServiceWarning(scope, refusal.shown.window, this.rules.announcedFrom);
    return { ...allowed("self_service", refusal.usages, refusal.shown), warning };
  }
}
