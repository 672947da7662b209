import type { Call } from "./call.js";
import type { Counters, Quota } from "./counting.js";
import { quotaOf } from "./counting.js";
import { penaltyMessage } from "./messages.js";
import { penaltySubject, preflightSubject } from "./subjects.js";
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

/** A browser sends a preflight before each call, and can read the call's refusal only if the preflight is served. */
const SPARE_PREFLIGHTS = 120;

/** An operator's limit on an address. It holds in every mode. */
export class PenaltyLimiter {
  private readonly quotas = new WeakMap<Penalty, Record<"calls" | "preflights", Quota>>();

  constructor(
    private readonly penalties: PenaltySource,
    private readonly counters: Counters,
  ) {}

  penaltyOn({ client, route }: Call): Penalty | undefined {
    return client === undefined || route.managesPenalties ? undefined : this.penalties.on(client.address);
  }

  async check({ isPreflight }: Call, penalty: Penalty): Promise<Verdict> {
    const { range, createdAt, perMinute } = penalty;
    const quotas = this.quotas.get(penalty) ?? {
      calls: quotaOf("attempts", { minute: perMinute }),
      preflights: quotaOf("attempts", { minute: perMinute + SPARE_PREFLIGHTS }),
    };
    this.quotas.set(penalty, quotas);
    const quota = isPreflight ? quotas.preflights : quotas.calls;
    const subject = (isPreflight ? preflightSubject : penaltySubject)(range, createdAt);
    const tally = await this.counters.take(subject, quota);
    if (tally.admitted) return UNTOUCHED;
    return refused({ limiter: "penalty", subject, quota, tally }, () =>
      penaltyMessage(penalty.perMinute, penalty.expiresAt),
    );
  }
}
