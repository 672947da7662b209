import type { Call } from "./call.js";
import type { Counters, Quota } from "./counting.js";
import { quotaOf } from "./counting.js";
import { penaltyMessage } from "./messages.js";
import { penaltySubject } from "./subjects.js";
import type { Verdict } from "./verdict.js";
import { refused, UNTOUCHED } from "./verdict.js";

export interface Penalty {
  /** An address or a CIDR range, in its canonical spelling. */
  readonly range: string;
  readonly perMinute: number;
  readonly reason: string;
  readonly createdBy: string;
  readonly createdAt: number;
  readonly expiresAt: number;
  /** Made through OBP's endpoint, so OBP enforces a copy of its own. */
  readonly inObp?: boolean | undefined;
}

export interface PenaltySource {
  /** The unexpired penalty with the longest prefix that holds the address. From memory. */
  on(address: string): Penalty | undefined;
}

/** An operator's limit on an address. It holds in every mode. */
export class PenaltyLimiter {
  private readonly quotas = new WeakMap<Penalty, Quota>();

  constructor(
    private readonly penalties: PenaltySource,
    private readonly counters: Counters,
  ) {}

  penaltyOn({ client, route }: Call): Penalty | undefined {
    return client === undefined || route.managesPenalties ? undefined : this.penalties.on(client.address);
  }

  async check(penalty: Penalty): Promise<Verdict> {
    const quota = this.quotas.get(penalty) ?? quotaOf("attempts", { minute: penalty.perMinute });
    this.quotas.set(penalty, quota);
    const subject = penaltySubject(penalty.range, penalty.createdAt);
    const tally = await this.counters.take(subject, quota);
    if (tally.admitted) return UNTOUCHED;
    return refused({ limiter: "penalty", subject, quota, tally }, () =>
      penaltyMessage(penalty.perMinute, penalty.expiresAt),
    );
  }
}
