import { type Counters, closestToFull, type Quota, type Usage } from "./counting.js";
import { allowed, type Limiter, refused, type Verdict } from "./verdict.js";

export interface Charge {
  /** Undefined skips this charge. */
  readonly subject: string | undefined;
  readonly quota: Quota;
}

/**
 * Counts an attempt against each subject in order, up to the first that refuses it. The caller's own counter goes
 * first, so that an address that has tripped cannot use up one that it shares with others.
 */
export async function countAttempt(
  counters: Counters,
  limiter: Limiter,
  charges: readonly Charge[],
  message: (shown: Usage) => string,
): Promise<Verdict> {
  const usages: Usage[] = [];
  for (const { subject, quota } of charges) {
    if (subject === undefined) continue;
    const tally = await counters.take(subject, quota);
    if (!tally.admitted) return refused({ limiter, subject, quota, tally, alsoCounted: usages }, message);
    usages.push(...tally.usages);
  }
  return allowed(limiter, usages, closestToFull(usages));
}
