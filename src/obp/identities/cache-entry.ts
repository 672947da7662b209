// How long OBP's answer about a credential is believed.
import type { Credential } from "../../policy/identity.js";
import { HOUR, MINUTE, SECOND } from "../../policy/periods.js";
import { claimsIn } from "../../request/jwt-claims.js";
import type { Answer } from "./identity-endpoint.js";

const CONSUMER_MS = 5 * MINUTE.ms;
const RENEW_AFTER_MS = 4 * MINUTE.ms;
/** Soon, so that granting the Scope takes effect. */
const RENEW_UNNAMED_AFTER_MS = MINUTE.ms;
const BRIEFLY_MS = 10 * SECOND.ms;
const STALE_MS = HOUR.ms;

export interface CacheEntry {
  readonly answer: Answer;
  /** From then on, using the answer renews it in the background. */
  readonly renewAt: number;
  readonly freshUntil: number;
  /** Until then it is better than nothing, when OBP does not answer. */
  readonly staleUntil: number;
  /** OBP has since rejected the credential, which may have been its own failure. This replica's alone. */
  readonly doubtedAt?: number;
}

export function cacheEntry(answer: Answer, credential: Credential, now: number): CacheEntry {
  const expiry = answer.kind === "failed" ? now : expiryOf(credential);
  // A token that OBP accepts past its `exp`, as it does a gateway's, is asked about as often as a failed one.
  const staleUntil = expiry <= now ? now + BRIEFLY_MS : Math.min(expiry, now + CONSUMER_MS + STALE_MS);
  const freshUntil = Math.min(now + CONSUMER_MS, staleUntil);
  const renewAfterMs = answer.kind === "unnamed" ? RENEW_UNNAMED_AFTER_MS : RENEW_AFTER_MS;
  return { answer, renewAt: freshUntil < staleUntil ? now + renewAfterMs : freshUntil, freshUntil, staleUntil };
}

/** The same answer, for use while OBP gives none: calls do not each wait for it, and it is asked again soon. */
export function prolong(stale: CacheEntry, now: number): CacheEntry {
  const freshUntil = Math.min(Math.max(stale.freshUntil, now + BRIEFLY_MS), stale.staleUntil);
  return { ...stale, renewAt: now + BRIEFLY_MS / 2, freshUntil };
}

function expiryOf({ headers }: Credential): number {
  const expiries = headers
    .flatMap(claimsIn)
    .map(({ exp }) => (typeof exp === "number" ? exp : Number.POSITIVE_INFINITY));
  return Math.floor(Math.min(...expiries) * SECOND.ms);
}
