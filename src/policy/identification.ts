import type { Call } from "./call.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Credential } from "./identity.js";
import { ANONYMOUS, type Identities, type Identity } from "./identity.js";
import { authenticationMessage } from "./messages.js";
import { HOUR } from "./periods.js";
import { addressSubject } from "./subjects.js";
import { type Refused, refused } from "./verdict.js";

export interface IdentityRules {
  readonly timeoutMs: number;
  readonly wastedPerMinute: number;
}

/** Works out who is calling, without letting one address turn the limiter into a flood of look-ups at OBP. */
export class Identification {
  private readonly wasted: Quota;
  private readonly wastedWhileQueuing: Quota;

  constructor(
    private readonly rules: IdentityRules,
    private readonly identities: Identities,
    private readonly loginsTripped: (call: Call) => Promise<Refused | undefined>,
    private readonly stores: FailOpenStores,
    private readonly now: () => number,
  ) {
    const limit = rules.wastedPerMinute;
    this.wasted = limitedQuotaOf("attempts", { minute: limit });
    this.wastedWhileQueuing = limitedQuotaOf("attempts", { minute: limit > 0 ? Math.ceil(limit / 10) : limit });
  }

  /** The caller, when that takes no waiting. */
  known(call: Call): Identity | undefined {
    call.findings.caller ??= this.cached(call);
    return call.findings.caller;
  }

  /** Waits for no longer than the timeout. A refusal means that the address may not cause a look-up now. */
  async identify(call: Call): Promise<Identity | Refused> {
    const known = this.known(call);
    if (known !== undefined || call.credential === undefined) return known ?? ANONYMOUS;
    const deadline = this.now() + this.rules.timeoutMs;
    let identity = await this.find(call, call.credential, deadline);
    if (identity.kind === "failed" && call.credential.fallback !== undefined) {
      const holder = await this.find(call, call.credential.fallback, deadline);
      if (holder.kind !== "failed") identity = holder;
    }
    if (identity.kind !== "refused") call.findings.caller = identity;
    return identity;
  }

  async chargeWastedLookUp(call: Call): Promise<void> {
    if (!call.client?.exempt) await this.stores.take(addressSubject("wasted", call), this.wasted);
  }

  private cached({ credential, client }: Call): Identity | undefined {
    if (credential === undefined) return ANONYMOUS;
    const identity = this.identities.known(credential, client?.address);
    if (identity?.kind !== "failed" || credential.fallback === undefined) return identity;
    const holder = this.identities.known(credential.fallback, client?.address);
    return holder?.kind === "failed" ? identity : holder;
  }

  private async find(call: Call, credential: Credential, deadline: number): Promise<Identity | Refused> {
    const identity = await this.identities.find(credential, {
      address: call.client?.address,
      waitMs: deadline - this.now(),
      veto: () => this.veto(call, this.wasted),
      lookedUp: async ({ kind }) => {
        call.findings.costLookUp = kind !== "failed";
        if (kind === "failed") await this.chargeWastedLookUp(call);
        if (kind === "consumer" && credential.fromGateway) await this.stores.set(gatewayMark(call), "1", HOUR.ms);
      },
    });
    // Otherwise a suspended Consumer could jam the queue with respellings of its token, and pass as unknown.
    const jamming = identity.kind === "unknown" && identity.queued && (await this.veto(call, this.wastedWhileQueuing));
    return jamming || identity;
  }

  private async veto(call: Call, quota: Quota): Promise<Refused | undefined> {
    if (call.client?.exempt) return undefined;
    if (call.credential?.fromGateway) {
      // OBP accepts such tokens only from hosts on its allow-list, so one that verified came from the bank's own.
      if ((await this.stores.get(gatewayMark(call))) !== undefined) return undefined;
      const tripped = await this.loginsTripped(call);
      if (tripped !== undefined) return tripped;
    }
    const subject = addressSubject("wasted", call);
    const tally = await this.stores.peek(subject, quota);
    return tally.admitted ? undefined : refused({ limiter: "identity", subject, quota, tally }, authenticationMessage);
  }
}

function gatewayMark(call: Call): string {
  return `gateway:${call.client?.address ?? "unknown"}`;
}
