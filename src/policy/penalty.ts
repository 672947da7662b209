import { type Counters, type Quota, quotaOf } from "./counting.js";
import { penaltyMessage } from "./messages.js";
import { type Refused, refused } from "./verdict.js";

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

export interface Penalties {
  /** The unexpired penalty with the longest prefix that holds the address. From memory. */
  on(address: string): Penalty | undefined;
}

const quotas = new WeakMap<Penalty, Quota>();

export async function checkPenalty(counters: Counters, penalty: Penalty): Promise<Refused | undefined> {
  const quota = quotas.get(penalty) ?? quotaOf("attempts", { minute: penalty.perMinute });
  quotas.set(penalty, quota);
  // A range has one counter. A new penalty on the same range starts a new one.
  const subject = `penalty:${penalty.range}@${penalty.createdAt}`;
  const tally = await counters.take(subject, quota);
  if (tally.admitted) return undefined;
  return refused({ limiter: "penalty", subject, quota, tally }, () =>
    penaltyMessage(penalty.perMinute, penalty.expiresAt),
  );
}
