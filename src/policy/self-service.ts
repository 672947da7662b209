import { countAttempt } from "./attempts.js";
import type { Call } from "./call.js";
import { SIGNAL_SCOPE } from "./call.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Identification } from "./identification.js";
import { selfServiceMessage, selfServiceWarning } from "./messages.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
import type { SignalChannels } from "./signal-channels.js";
import { globalScopeSubject, scopeSubject } from "./subjects.js";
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
    private readonly channels: SignalChannels,
    private readonly identification: Identification,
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

  appliesTo({ route }: Call): boolean {
    return route.scope !== undefined && this.rules.enabled;
  }

  async check(call: Call): Promise<Verdict> {
    const { scope = "" } = call.route;
    const limits = this.scopes.get(scope);
    if (limits === undefined || (scope === SIGNAL_SCOPE && !(await this.channels.isNew(call)))) return UNTOUCHED;
    const charges = [
      { subject: await this.subjectOf(call, scope), quota: limits.perAddress },
      { subject: globalScopeSubject(scope), quota: limits.global },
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

  /** The Consumer stands in for the address of a call that has none. */
  private async subjectOf(call: Call, scope: string): Promise<string | undefined> {
    const { client } = call;
    if (client !== undefined) return client.exempt ? undefined : scopeSubject(scope, "address", client.group);
    const caller = await this.identification.identify(call);
    return caller.kind === "consumer" ? scopeSubject(scope, "consumer", caller.consumerId) : undefined;
  }
}
