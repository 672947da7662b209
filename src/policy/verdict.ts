import type { Quota, Tally, Usage } from "./counting.js";
import { hasRoom } from "./counting.js";

export const LIMITERS = [
  "none",
  "penalty",
  "self_service",
  "auth",
  "identity",
  "consumer",
  "anonymous",
  "group",
] as const;
export type Limiter = (typeof LIMITERS)[number];

export type Verdict = Allowed | Refused;

export interface Allowed {
  readonly kind: "allowed";
  readonly limiter: Limiter;
  /** The windows that counted the call. Absent when no limiter applies, and then the response gets no headers. */
  readonly usages: readonly Usage[] | undefined;
  /** The window that the X-Rate-Limit headers describe. Without one they read -1. */
  readonly shown: Usage | undefined;
  readonly warning?: string;
  /** The group that also counted the call, and its windows. */
  readonly group?: string;
  readonly groupUsages?: readonly Usage[];
}

export interface Refused {
  readonly kind: "refused";
  readonly limiter: Limiter;
  /** Whose counter it was. */
  readonly subject: string;
  readonly scope?: string;
  readonly group?: string;
  readonly message: string;
  readonly usages: readonly Usage[];
  readonly groupUsages?: readonly Usage[];
  /** The shortest window that refused the call. */
  readonly shown: Usage;
  /** Absent when a limit is below the cost of the call, as 0 is, since waiting will not help. */
  readonly retryAfterMs: number | undefined;
  /** OBP's own answer to a failed credential, sent in place of the 429. */
  readonly obpAnswer?: { readonly status: number; readonly body: string };
}

export const UNTOUCHED: Allowed = { kind: "allowed", limiter: "none", usages: undefined, shown: undefined };

export function allowed(limiter: Limiter, usages: readonly Usage[], shown: Usage | undefined): Allowed {
  return { kind: "allowed", limiter, usages, shown };
}

export interface Trip {
  readonly limiter: Limiter;
  readonly subject: string;
  readonly quota: Quota;
  readonly tally: Tally;
  readonly cost?: number | undefined;
  /** Windows of other subjects that counted the same call, and will have to admit the retry too. */
  readonly alsoCounted?: readonly Usage[];
}

export function refused(trip: Trip, message: (shown: Usage) => string): Refused {
  const { limiter, subject, quota, tally, cost = 1, alsoCounted } = trip;
  const full = tally.usages.filter((usage) => !hasRoom(usage, cost));
  // Where refused attempts count, a window that this one only just filled did not refuse it.
  const overrun = quota.counts === "attempts" ? full.find((usage) => usage.count > usage.window.limit) : undefined;
  const shown = overrun ?? full[0];
  if (shown === undefined) throw new Error("a call was refused though no window is full");
  const usages = alsoCounted === undefined ? tally.usages : [...alsoCounted, ...tally.usages];
  return {
    kind: "refused",
    limiter,
    subject,
    message: message(shown),
    usages,
    shown,
    retryAfterMs: retryAfter(usages, cost),
  };
}

/** Until every one of the windows has room. Undefined if one never will. */
export function retryAfter(usages: readonly Usage[], cost: number): number | undefined {
  let waitMs = 0;
  for (const usage of usages) {
    if (hasRoom(usage, cost)) continue;
    if (usage.window.limit < cost) return undefined;
    waitMs = Math.max(waitMs, usage.resetMs);
  }
  return waitMs;
}
