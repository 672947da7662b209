import type { Span } from "../../policy/calendar.js";
import type { PeriodName } from "../../policy/periods.js";
import type { Limiter } from "../../policy/verdict.js";

/** The `consumerId` of calls that have no Consumer, and the `group` of routes that are in none. */
export const NONE = "";

export interface Counts {
  served: number;
  /** Of the calls served. */
  cost: number;
  /** Those of the calls served that enforce mode would have refused. */
  warned: number;
  /** By limiter and period, as in `consumer/minute`. */
  refused: Record<string, number> | undefined;
}

export function noCounts(): Counts {
  return { served: 0, cost: 0, warned: 0, refused: undefined };
}

export function addCounts(sum: Counts, { served, cost, warned, refused }: Counts): void {
  sum.served += served;
  sum.cost += cost;
  sum.warned += warned;
  for (const limit in refused) addRefused(sum, limit, refused[limit] ?? 0);
}

export function addRefused(sum: Counts, limit: string, calls: number): void {
  sum.refused ??= {};
  sum.refused[limit] = (sum.refused[limit] ?? 0) + calls;
}

export function refusedIn({ refused = {} }: Counts): number {
  return Object.values(refused).reduce((sum, calls) => sum + calls, 0);
}

export interface Row extends Counts {
  readonly consumerId: string;
  readonly group: string;
}

/** What one replica counted in one hour since it last wrote. A Consumer's group has at most one row. */
export interface Batch {
  /** Greater than that of the replica's batch before. */
  readonly number: number;
  readonly timeZone: string;
  /** When the day and the hour began in that zone. */
  readonly day: number;
  readonly hour: number;
  readonly rows: readonly Row[];
}

/** One Consumer's day in one group. */
export interface StoredDay {
  readonly consumerId: string;
  readonly consumerName: string | undefined;
  readonly group: string;
  /** By when each hour began, or as one total by when the day began. */
  readonly counts: Iterable<readonly [start: number, counts: Counts]>;
}

export interface DayQuery {
  /** Every Consumer if undefined. */
  readonly consumerId: string | undefined;
  /** When the days begin. */
  readonly days: Span;
  /** The days for which a total will do. */
  readonly totals?: Span & { readonly timeZone: string };
}

/** Refusals by one limit that follow each other closely. */
export interface Spell {
  readonly consumerId: string;
  readonly limiter: Limiter;
  /** The group or the self-service scope that the limit belongs to. */
  readonly within: string;
  readonly period: PeriodName;
  readonly limit: number;
  /** The first refusal and the last. */
  from: number;
  to: number;
  /** A refusal before this time continues the spell. */
  until: number;
  calls: number;
}

/** What one replica saw of a spell. */
export interface SpellPart extends Spell {
  readonly number: number;
}

export interface Loss extends Span {
  readonly calls: number;
}

/** One run of one replica. Together, these tell what the history lacks. */
export interface Writer {
  readonly id: string;
  readonly startedAt: number;
  /** Every call before this time has been written, or is among `losses`. */
  readonly writtenUntil: number;
  /** It wrote all that it had, and ended. */
  readonly stopped: boolean;
  /** When it could not write. */
  readonly outages: readonly Span[];
  /** When its mode was `off`, in which calls are served without being looked at. */
  readonly pauses: readonly Span[];
  readonly losses: readonly Loss[];
  /** What it had written and the store no longer has, as after a restore from a backup. */
  readonly erased: readonly Span[];
}

export type NameSource = (consumerId: string) => string | undefined;

/** Any write can be repeated, and then changes nothing. A store that cannot answer rejects. */
export interface UsageStore {
  /** What a reader should know of this store. */
  readonly notes: readonly string[];
  /** A writer adds its next batch only once the last has succeeded. */
  add(writerId: string, batch: Batch, nameOf: NameSource): Promise<void>;
  saveSpells(writerId: string, parts: readonly SpellPart[]): Promise<void>;
  /** Gives the `writtenUntil` that it replaces. */
  saveWriter(writer: Writer): Promise<number | undefined>;
  removeBefore(time: number): Promise<void>;

  /** By Consumer and then by day, in slices. */
  days(query: DayQuery): AsyncIterable<readonly StoredDay[]>;
  has(consumerId: string): Promise<boolean>;
  /** Of the days that begin at `since` or later. */
  consumerIds(since: number): Promise<string[]>;
  /** The parts that reach into `span`, latest `until` first. */
  spells(consumerId: string, span: Span): AsyncIterable<Spell>;
  /** Those that had begun by the end of `span`, and may have been running at its start. */
  writers(span: Span): Promise<Writer[]>;
}
