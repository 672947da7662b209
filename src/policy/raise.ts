import { activeLimits, type LimitRecord, type RecordRules } from "./active-limits.js";
import { type Limits, limitsFrom, PERIODS, UNLIMITED } from "./periods.js";

export type Raise = Pick<LimitRecord, "from" | "to" | "limits">;

/**
 * The records that make `wanted` the active limits from `from` until `until`, and leave the other periods as they would
 * have been. Records add up, and a first one replaces the defaults, so each stretch of time in which the Consumer has
 * other records needs one of its own. Where the others grant as much already, nothing is added.
 */
export function planRaise(
  records: readonly LimitRecord[],
  wanted: Partial<Limits>,
  span: { readonly from: number; readonly until: number },
  rules: RecordRules,
): Raise[] {
  const raises: Raise[] = [];
  for (let from = span.from; from < span.until; ) {
    const { limits: had, ids, until } = activeLimits({ records, overrides: [] }, from, rules);
    const onDefaults = ids.length === 0;
    const limits = limitsFrom(({ name }) => {
      const target = wanted[name];
      if (onDefaults) return target ?? had[name];
      if (target === undefined || had[name] >= target) return UNLIMITED;
      return had[name] === UNLIMITED ? target : target - had[name];
    });
    const changes = PERIODS.some(({ name }) => limits[name] !== (onDefaults ? had[name] : UNLIMITED));
    if (changes) raises.push({ from, to: Math.min(until, span.until) - 1, limits });
    from = until;
  }
  return raises;
}
