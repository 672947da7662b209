import { countAttempt } from "./attempts.js";
import type { Call } from "./call.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import { authenticationMessage } from "./messages.js";
import { type Enforcement, type Observer, tripInShadow } from "./observer.js";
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
    private readonly stores: FailOpenStores,
    private readonly observer: Observer,
  ) {
    this.perAddress = limitedQuotaOf("attempts", rules.perAddress);
    this.perAccount = limitedQuotaOf("attempts", rules.perAccount);
  }

  /** `asker` is the Consumer that is checking another's password. */
  async attempt(call: Call, asker?: string): Promise<Verdict> {
    if (!this.rules.enabled) return UNTOUCHED;
    const charges = [
      // An identity provider checks all its users' passwords from one address.
      { subject: call.route.login === "verify_credentials" ? undefined : addressSubject(call), quota: this.perAddress },
      {
        subject: call.account && `auth:account:${call.account}${asker ? `:for:${asker}` : ""}`,
        quota: this.perAccount,
      },
    ];
    const verdict = await countAttempt(this.stores, "auth", charges, authenticationMessage);
    if (this.rules.mode === "enforce") return verdict;
    if (verdict.kind === "refused") tripInShadow(call, verdict, this.observer);
    return UNTOUCHED;
  }

  /** The refusal that the address's next attempt would get. Counts nothing. */
  async addressTripped(call: Call): Promise<Refused | undefined> {
    const subject = addressSubject(call);
    if (!this.rules.enabled || this.rules.mode === "shadow" || subject === undefined) return undefined;
    const quota = this.perAddress;
    const tally = await this.stores.peek(subject, quota);
    return tally.admitted ? undefined : refused({ limiter: "auth", subject, quota, tally }, authenticationMessage);
  }
}

function addressSubject({ client }: Call): string | undefined {
  return client === undefined || client.exempt ? undefined : `auth:address:${client.group}`;
}
