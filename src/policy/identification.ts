import type { Call } from "./call.js";
import type { Tally } from "./counting.js";
import { limitedQuotaOf, type Quota, quotaOf } from "./counting.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Credential, Unknown } from "./identity.js";
import { ANONYMOUS, type Identities, type Identity } from "./identity.js";
import { authenticationMessage } from "./messages.js";
import { HOUR, MINUTE, SECOND } from "./periods.js";
import { addressSubject } from "./subjects.js";
import { type Refused, refused } from "./verdict.js";

export interface IdentityRules {
  readonly timeoutMs: number;
  readonly wastedPerMinute: number;
}

/** Full for an hour, once an address has had a call served as unknown that should have been refused. */
const SUSPECT: Quota = quotaOf("served", { hour: 1 });
const WAIT_A_SECOND: Quota = quotaOf("served", { second: 1 });
const NEVER: Quota = quotaOf("served", { second: 0 });

/** The status of a look-up that OBP's server found too long to read. The call itself may be just short enough. */
export const TOO_LONG = 431;

/** Works out who is calling, without letting one address turn the limiter into a flood of look-ups at OBP. */
export class Identification {
  private readonly wasted: Quota;
  private readonly wastedWhileSlow: Quota;
  /** Until when each gateway's host is known to be one. OBP accepts few hosts, so this stays small. */
  private readonly gateways = new Map<string, number>();

  constructor(
    private readonly rules: IdentityRules,
    private readonly identities: Identities,
    private readonly loginsTripped: (call: Call) => Promise<Refused | undefined>,
    private readonly stores: FailOpenStores,
    private readonly now: () => number,
  ) {
    const limit = rules.wastedPerMinute;
    this.wasted = limitedQuotaOf("attempts", { minute: limit });
    this.wastedWhileSlow = limitedQuotaOf("attempts", { minute: limit > 0 ? Math.ceil(limit / 10) : limit });
  }

  /** The caller, if this replica has the answer in memory. */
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

  /** For a call that has been refused. Its look-up is wasted, also if OBP has yet to answer it. */
  async chargeWastedLookUp(call: Call): Promise<void> {
    const { findings } = call;
    if (findings.costLookUp) await this.chargeWasted(call);
    else if (findings.caller?.kind === "unknown")
      void findings.caller.late?.then(async () => findings.costLookUp && this.chargeWasted(call));
  }

  /** For a call that was served as unknown, and should have been refused. */
  async suspect(call: Call): Promise<void> {
    if (call.client?.exempt) return;
    await Promise.all([
      this.stores.take(addressSubject("suspect", call), SUSPECT),
      call.findings.costLookUp && this.chargeWasted(call),
    ]);
  }

  private async chargeWasted(call: Call): Promise<void> {
    await this.stores.take(addressSubject("wasted", call), this.wasted);
  }

  private cached({ credential, client }: Call): Identity | undefined {
    if (credential === undefined) return ANONYMOUS;
    const identity = this.identities.known(credential, client?.address);
    if (identity?.kind !== "failed") return identity;
    // `find` refuses it.
    if (identity.status === TOO_LONG) return undefined;
    if (credential.fallback === undefined) return identity;
    const holder = this.identities.known(credential.fallback, client?.address);
    return holder?.kind === "failed" ? identity : holder;
  }

  private async find(call: Call, credential: Credential, deadline: number): Promise<Identity | Refused> {
    const { fromGateway } = credential;
    const { client, findings } = call;
    const identity = await this.identities.find(credential, {
      address: client?.address,
      sender: `${fromGateway ? "gateway " : ""}${client?.group}`,
      // So that each failure has been counted before the next token is tried.
      isSerial: () => fromGateway && !client?.exempt && !this.isKnownGateway(call),
      waitMs: deadline - this.now(),
      veto: () => this.veto(call),
      lookedUp: async (answer, respelt) => {
        const accepted = answer !== undefined && answer.kind !== "failed";
        const isWasted = answer?.kind === "failed" || respelt;
        findings.costLookUp = !isWasted;
        if (isWasted) await this.chargeWasted(call);
        if (accepted && fromGateway) {
          this.gateways.set(gatewayMark(call), this.now() + MINUTE.ms);
          await this.stores.set(gatewayMark(call), "1", HOUR.ms);
        }
      },
    });
    if (identity.kind === "failed" && identity.status === TOO_LONG) {
      const message = "The credential is too long to look up.";
      return { ...refusalAsIfFull(call, NEVER, 0), message, obpAnswer: identity };
    }
    if (identity.kind !== "unknown") return identity;
    const refusal = await this.refuseUnknown(call, identity);
    if (refusal === undefined) return identity;
    findings.caller = identity;
    return refusal;
  }

  /** An address that makes look-ups slow, or has abused them, is not served as unknown. That would bypass the quota. */
  private async refuseUnknown(call: Call, { queued }: Unknown): Promise<Refused | undefined> {
    // A portal's users all share its refusals, so only one that has filled the queue with waste gets any.
    if (call.client?.exempt) return queued ? this.ifFull(call, "wasted", this.wastedWhileSlow) : undefined;
    const [suspect, wasteful] = await Promise.all([
      this.ifFull(call, "suspect", SUSPECT),
      this.ifFull(call, "wasted", this.wastedWhileSlow),
    ]);
    if (!queued) return suspect ?? wasteful;
    return suspect ?? wasteful ?? refusalAsIfFull(call, WAIT_A_SECOND, SECOND.ms);
  }

  private async veto(call: Call): Promise<Refused | undefined> {
    if (call.client?.exempt) return undefined;
    if (call.credential?.fromGateway) {
      // OBP accepts such tokens only from hosts on its allow-list, so one that verified came from the bank's own.
      if (this.isKnownGateway(call)) return undefined;
      if ((await this.stores.get(gatewayMark(call))) !== undefined) {
        this.gateways.set(gatewayMark(call), this.now() + MINUTE.ms);
        return undefined;
      }
      const tripped = await this.loginsTripped(call);
      if (tripped !== undefined) return tripped;
    }
    return this.ifFull(call, "wasted", this.wasted);
  }

  private isKnownGateway(call: Call): boolean {
    return this.now() < (this.gateways.get(gatewayMark(call)) ?? 0);
  }

  private async ifFull(call: Call, kind: "wasted" | "suspect", quota: Quota): Promise<Refused | undefined> {
    const subject = addressSubject(kind, call);
    const tally = await this.stores.peek(subject, quota);
    return tally.admitted ? undefined : refusalOf(subject, quota, tally);
  }
}

function refusalOf(subject: string, quota: Quota, tally: Tally): Refused {
  return refused({ limiter: "identity", subject, quota, tally }, authenticationMessage);
}

/** For a refusal that no counter decides. */
function refusalAsIfFull(call: Call, quota: Quota, resetMs: number): Refused {
  const usages = quota.windows.map((window) => ({ window, count: window.limit, resetMs }));
  return refusalOf(addressSubject("wasted", call), quota, { admitted: false, usages });
}

function gatewayMark(call: Call): string {
  return `gateway:${call.client?.address ?? "unknown"}`;
}
