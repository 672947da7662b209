import { isLimited, remaining } from "../policy/counting.js";
import { SECOND, UNLIMITED, wholeSeconds } from "../policy/periods.js";
import type { Verdict } from "../policy/verdict.js";

export type Header = readonly [name: string, value: string];

const EXPOSED = "Correlation-Id, Retry-After, X-Rate-Limit-Limit, X-Rate-Limit-Remaining, X-Rate-Limit-Reset";

/** What the client is told of a verdict. `ietf` adds the fields of the IETF's RateLimit draft. */
export function limitHeaders(verdict: Verdict, ietf: boolean): Header[] {
  const { shown, usages } = verdict;
  if (usages === undefined) return [];
  const headers: Header[] = [
    ["x-rate-limit-limit", `${shown ? shown.window.limit : UNLIMITED}`],
    ["x-rate-limit-remaining", `${shown ? remaining(shown) : UNLIMITED}`],
    ["x-rate-limit-reset", `${shown ? wholeSeconds(shown.resetMs) : UNLIMITED}`],
  ];
  if (ietf && shown) headers.push(...ietfHeaders(verdict));
  if (verdict.kind === "allowed") {
    if (verdict.warning !== undefined) headers.push(["x-rate-limit-warning", verdict.warning]);
    return headers;
  }
  if (verdict.retryAfterMs !== undefined) headers.push(["retry-after", `${wholeSeconds(verdict.retryAfterMs)}`]);
  // A refusal never reaches OBP, which would have added these.
  headers.push(
    ["access-control-allow-origin", "*"],
    ["access-control-expose-headers", ietf ? `${EXPOSED}, RateLimit, RateLimit-Policy` : EXPOSED],
  );
  return headers;
}

/** A structured field's integer has at most 15 digits. */
const MAX_INTEGER = 999_999_999_999_999;

function ietfHeaders({ usages = [], group, groupUsages = [] }: Verdict): Header[] {
  const policies: string[] = [];
  const standings: string[] = [];
  const seen = new Set<string>();
  for (const usage of [...usages, ...groupUsages].filter(isLimited)) {
    const { period, limit } = usage.window;
    // A period comes twice when the call also counts against a counter that it shares with other addresses.
    const prefix = groupUsages.includes(usage) ? `${group}-` : seen.has(period.name) ? "shared-" : "";
    const name = `"${prefix}per-${period.name}"`;
    seen.add(period.name);
    policies.push(`${name};q=${Math.min(limit, MAX_INTEGER)};w=${period.ms / SECOND.ms}`);
    standings.push(`${name};r=${Math.min(remaining(usage), MAX_INTEGER)};t=${wholeSeconds(usage.resetMs)}`);
  }
  return [
    ["ratelimit-policy", policies.join(", ")],
    ["ratelimit", standings.join(", ")],
  ];
}
