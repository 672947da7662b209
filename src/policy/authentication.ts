import { countAttempt } from "./attempts.js";
import type { Call } from "./call.js";
import type { ConsumerQuota } from "./consumer-quota.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Identification } from "./identification.js";
import { authenticationMessage } from "./messages.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
import { accountSubject, loginAddressSubject } from "./subjects.js";
import { type Refused, refused, UNTOUCHED, type Verdict } from "./verdict.js";

export interface AuthenticationRules {
  readonly enabled: boolean;
  readonly mode: Enforcement;
  readonly perAddress: { readonly minute: number; readonly hour: number };
  readonly perAccount: { readonly minute: number };
}

/** Counts login attempts by address and by account, against brute force, credential stuffing and lockouts. */
export class AuthenticationLimiter {
  private readonly perAddress: Quota;
  private readonly perAccount: Quota;

  constructor(
    private readonly rules: AuthenticationRules,
    private readonly identification: Identification,
    private readonly quota: ConsumerQuota,
    private readonly stores: FailOpenStores,
    private readonly observer: Observer,
  ) {
    this.perAddress = limitedQuotaOf("attempts", rules.perAddress);
    this.perAccount = limitedQuotaOf("attempts", rules.perAccount);
  }

  /** A gateway's tokens have no login call, so each one that fails is an attempt. */
  appliesTo({ route, credential }: Call): boolean {
    return this.rules.enabled && (route.login !== undefined || credential?.fromGateway === true);
  }

  async check(call: Call): Promise<Verdict> {
    const { login } = call.route;
    // A login is never looked up, since that would be a second attempt.
    if (login === "direct_login" || login === "siwe") return this.attempt(call, loginAddress(call));
    const caller = await this.identification.identify(call);
    if (caller.kind === "refused") return caller;
    if (caller.kind === "failed" && call.credential?.fromGateway) return this.attempt(call, loginAddress(call));
    if (login === undefined) return UNTOUCHED;
    // An identity provider checks all its users' passwords from one address, so only the account is counted. Each
    // asker has its own count, or anyone could shut any account out of the provider.
    const asker = caller.kind === "consumer" ? caller.consumerId : undefined;
    // Only the quota bounds how many accounts one caller can name here, so a call that it refuses opens no counter.
    if ((await this.quota.wouldRefuse(call, caller)) && !(await this.hasAttempts(call, asker))) return UNTOUCHED;
    return this.attempt(call, undefined, asker);
  }

  private async hasAttempts({ account }: Call, asker: string | undefined): Promise<boolean> {
    const tally = account && (await this.stores.peek(accountSubject(account, asker), this.perAccount));
    return tally ? tally.usages.some(({ count }) => count > 0) : false;
  }

  private async attempt(call: Call, address: string | undefined, asker?: string): Promise<Verdict> {
    const charges = [
      { subject: address, quota: this.perAddress },
      { subject: call.account && accountSubject(call.account, asker), quota: this.perAccount },
    ];
    const verdict = await countAttempt(this.stores, "auth", charges, authenticationMessage);
    if (this.rules.mode === "enforce") return verdict;
    if (verdict.kind === "refused") tripInShadow(call, verdict, this.observer);
    return UNTOUCHED;
  }

  /** The refusal that the address's next attempt would get. Counts nothing. */
  async addressTripped(call: Call): Promise<Refused | undefined> {
    const subject = loginAddress(call);
    if (!this.rules.enabled || this.rules.mode === "shadow" || subject === undefined) return undefined;
    const quota = this.perAddress;
    const tally = await this.stores.peek(subject, quota);
    return tally.admitted ? undefined : refused({ limiter: "auth", subject, quota, tally }, authenticationMessage);
  }
}

function loginAddress({ client }: Call): string | undefined {
  return client === undefined || client.exempt ? undefined : loginAddressSubject(client.group);
}
