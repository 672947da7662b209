import type { Outcome } from "../../policy/call.js";
import { OUTCOMES } from "../../policy/call.js";
import { MINUTE, SECOND } from "../../policy/periods.js";

export const LISTS = [
  "busiestAddresses",
  "busiestNetworks",
  "busiestConsumers",
  "refusedAddresses",
  "refusedConsumers",
  "shadowTrips",
] as const;
export type List = (typeof LISTS)[number];

/** Traffic is added up in steps of this length, numbered from the epoch. */
export const STEP_MS = 10 * SECOND.ms;
export const KEPT_MS = 15 * MINUTE.ms;
/** With the one that is still filling. */
export const STEPS_KEPT = KEPT_MS / STEP_MS + 1;
/** The most entries that a list keeps for one step. */
export const LIST_LENGTH = 100;

export type Ranking = readonly (readonly [name: string, calls: number])[];

/** Some calls. The totals are exact. A list has its largest counts first, and each is a lower bound. */
export interface Traffic {
  readonly totals: Readonly<Record<Outcome, number>>;
  readonly lists: Readonly<Record<List, Ranking>>;
  /** Calls may be missing, even from the totals. */
  readonly incomplete?: boolean;
}

/** Where the replicas add up their traffic. A store that cannot answer rejects. */
export interface TrafficStore {
  add(step: number, traffic: Traffic): Promise<void>;
  read(step: number): Promise<Traffic>;
}

export function stepAt(time: number): number {
  return Math.floor(time / STEP_MS);
}

export function forEachList<T>(make: (list: List, at: number) => T): Record<List, T> {
  return Object.fromEntries(LISTS.map((list, at) => [list, make(list, at)])) as Record<List, T>;
}

export function noCalls(): Record<Outcome, number> {
  return { allowed: 0, warned: 0, refused: 0 };
}

export function callsIn({ totals }: Traffic): number {
  return totals.allowed + totals.warned + totals.refused;
}

export function isEmpty(traffic: Traffic): boolean {
  // A slow scan's network is reported after its calls.
  return callsIn(traffic) === 0 && traffic.lists.busiestNetworks.length === 0;
}

export function ranked(counts: Iterable<readonly [string, number]>, length: number): Ranking {
  return [...counts].sort((a, b) => b[1] - a[1]).slice(0, length);
}

export function merged(parts: readonly Traffic[], length: number): Traffic {
  const totals = noCalls();
  for (const part of parts) for (const outcome of OUTCOMES) totals[outcome] += part.totals[outcome];
  const lists = forEachList((list) => {
    const counts = new Map<string, number>();
    for (const part of parts)
      for (const [name, calls] of part.lists[list]) counts.set(name, (counts.get(name) ?? 0) + calls);
    return ranked(counts, length);
  });
  return { totals, lists };
}
