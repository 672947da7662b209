import type { AuthenticationLimiter } from "./authentication.js";
import { addressKey, type Call, type Credential } from "./call.js";
import { limitedQuotaOf, type Quota } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import { ANONYMOUS, type Identities, type Identity } from "./identity.js";
import { authenticationMessage } from "./messages.js";
import { HOUR } from "./periods.js";
import { type Refused, refused } from "./verdict.js";

export interface IdentityRules {
  readonly timeoutMs: number;
  readonly wastedPerMinute: number;
}

export interface Identified {
  readonly identity: Identity | Refused;
  /** The call cost OBP a look-up, which will have been wasted if the call is refused. */
  readonly costLookUp: boolean;
}

/** Works out who is calling, without letting one address turn the limiter into a flood of look-ups at OBP. */
export class Identification {
  private readonly wasted: Quota;
  private readonly wastedWhileQueuing: Quota;

  constructor(
    private readonly rules: IdentityRules,
    private readonly identities: Identities,
    private readonly authentication: AuthenticationLimiter,
    private readonly stores: FailOpenStores,
    private readonly now: () => number,
  ) {
    const limit = rules.wastedPerMinute;
    this.wasted = limitedQuotaOf("attempts", { minute: limit });
    this.wastedWhileQueuing = limitedQuotaOf("attempts", { minute: limit > 0 ? Math.ceil(limit / 10) : limit });
  }

  /** The answer, when it takes no waiting. */
  known({ credential, client }: Call): Identity | undefined {
    if (credential === undefined) return ANONYMOUS;
    const identity = this.identities.known(credential, client?.address);
    if (identity?.kind !== "failed" || credential.fallback === undefined) return identity;
    const holder = this.identities.known(credential.fallback, client?.address);
    return holder?.kind === "failed" ? identity : holder;
  }

  /** Waits until the timeout has passed since `startedAt`, at most. */
  async find(call: Call, startedAt: number): Promise<Identified> {
    if (call.credential === undefined) return { identity: ANONYMOUS, costLookUp: false };
    const first = await this.findOne(call, call.credential, startedAt);
    if (first.identity.kind !== "failed" || call.credential.fallback === undefined) return first;
    const second = await this.findOne(call, call.credential.fallback, startedAt);
    return second.identity.kind === "failed" ? first : second;
  }

  async chargeWastedLookUp(call: Call): Promise<void> {
    if (!call.client?.exempt) await this.stores.take(wastedSubject(call), this.wasted);
  }

  private async findOne(call: Call, credential: Credential, startedAt: number): Promise<Identified> {
    let costLookUp = false;
    const identity = await this.identities.find(credential, {
      address: call.client?.address,
      waitMs: startedAt + this.rules.timeoutMs - this.now(),
      veto: () => this.veto(call, this.wasted),
      lookedUp: async ({ kind }) => {
        costLookUp = kind !== "failed";
        if (kind === "failed") await this.chargeWastedLookUp(call);
        if (kind === "consumer" && credential.fromGateway) await this.stores.set(gatewayMark(call), "1", HOUR.ms);
      },
    });
    // Otherwise a suspended Consumer could jam the queue with respellings of its token, and pass as unknown.
    const jamming = identity.kind === "unknown" && identity.queued && (await this.veto(call, this.wastedWhileQueuing));
    return { identity: jamming || identity, costLookUp };
  }

  private async veto(call: Call, quota: Quota): Promise<Refused | undefined> {
    if (call.client?.exempt) return undefined;
    if (call.credential?.fromGateway) {
      // OBP accepts such tokens only from hosts on its allow-list, so one that verified came from the bank's own.
      if ((await this.stores.get(gatewayMark(call))) !== undefined) return undefined;
      const tripped = await this.authentication.addressTripped(call);
      if (tripped !== undefined) return tripped;
    }
    const subject = wastedSubject(call);
    const tally = await this.stores.peek(subject, quota);
    return tally.admitted ? undefined : refused({ limiter: "identity", subject, quota, tally }, authenticationMessage);
  }
}

function wastedSubject(call: Call): string {
  return `wasted:${addressKey(call)}`;
}

function gatewayMark(call: Call): string {
  return `gateway:${call.client?.address ?? "unknown"}`;
}
