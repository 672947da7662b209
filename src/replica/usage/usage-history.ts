import { withDeadline } from "../../base/deadline.js";
import { causeOf } from "../../base/outage.js";
import type { Calendar, Span } from "../../policy/calendar.js";
import { DAY, HOUR, type Period, SECOND } from "../../policy/periods.js";
import { type Gap, gapsIn, overlap, writtenUntil } from "../../stores/usage/gaps.js";
import { joinSpells } from "../../stores/usage/spells.js";
import type { Counts, NameSource, Row, Spell, UsageStore } from "../../stores/usage/usage-store.js";
import { addCounts, NONE, noCounts } from "../../stores/usage/usage-store.js";
import type { UsageWriter } from "../../stores/usage/usage-writer.js";
import { invalid } from "../service-error.js";
import { type NamedSpan, periodAt, type RangeRequest, rangeOf } from "./usage-range.js";

/** The longest that a day has been, with a change of the clocks. */
const LONGEST_DAY_MS = 26 * HOUR.ms;
const MAX_PERIODS = 1000;
const ROWS_AT_ONCE = 500;
export const MAX_SPELLS = 1000;
/** A report waits this long for the replica's own latest calls to be written. */
const FLUSH_WAIT_MS = SECOND.ms;

/** The hours that a report is about, and what the history lacks of them. */
export interface Coverage {
  readonly calendar: Calendar;
  readonly range: Span;
  /** Later calls may still be waiting in a replica's memory. */
  readonly writtenUntil: number;
  readonly gaps: readonly Gap[];
  readonly notes: readonly string[];
}

export interface ReportPeriod extends NamedSpan {
  /** A gap reaches into it. */
  readonly incomplete: boolean;
}

export interface ReportRow extends Row {
  readonly period: ReportPeriod;
  consumerName: string | undefined;
}

export interface HistorySettings {
  calendar(): Calendar;
  /** Nothing is kept from before this time. */
  keptSince(): number;
}

/** Reads what the whole fleet has served and refused. */
export class UsageHistory {
  constructor(
    private readonly store: UsageStore,
    private readonly writer: Pick<UsageWriter, "flushIfSmall">,
    private readonly settings: HistorySettings,
    private readonly nameOf: NameSource,
    private readonly now: () => number,
  ) {}

  get calendar(): Calendar {
    return this.settings.calendar();
  }

  /** Writes this replica's latest calls, if that is quick. */
  catchUp(): Promise<void> {
    return withDeadline(
      this.writer.flushIfSmall().catch(() => undefined),
      FLUSH_WAIT_MS,
      () => undefined,
    );
  }

  async coverage(request: RangeRequest): Promise<Coverage> {
    await this.catchUp();
    return this.coverageAsWritten(request);
  }

  async coverageAsWritten(request: RangeRequest): Promise<Coverage> {
    const { calendar } = this;
    const now = this.now();
    const range = rangeOf(request, calendar, now);
    const keptSince = this.settings.keptSince();
    const kept = { start: Math.max(range.start, keptSince), end: range.end };
    const writers = await this.store.writers(kept).catch(throwUnreadable);
    const gaps = kept.start < kept.end ? gapsIn(kept, writers, now) : [];
    if (range.start < keptSince)
      gaps.unshift({ start: range.start, end: Math.min(keptSince, range.end), cause: "expired" });
    return { calendar, range, writtenUntil: writtenUntil(writers, now), gaps, notes: this.store.notes };
  }

  /** By Consumer, period and group, in slices. Only one Consumer's rows are in memory at a time. */
  async *rows(coverage: Coverage, by: Period, consumerId: string | undefined): AsyncGenerator<ReportRow[]> {
    const { calendar, range } = coverage;
    // Hours are stored by the days of the zone of their time, which may not be today's.
    const days = { start: range.start - LONGEST_DAY_MS, end: range.end };
    const wholeDays = { start: range.start, end: calendar.spanOf(DAY, range.end).start, timeZone: calendar.timeZone };
    const query = { consumerId, days, ...(by !== HOUR && { totals: wholeDays }) };
    const periodOf = periodFinder(coverage, by);

    let ready: ReportRow[] = [];
    let current: ConsumerRows | undefined;
    for await (const slice of this.store.days(query)) {
      for (const day of slice) {
        if (current?.consumerId !== day.consumerId) {
          current?.moveTo(ready, this.nameOf);
          current = new ConsumerRows(day.consumerId);
        }
        current.name = day.consumerName ?? current.name;
        for (const [start, counts] of day.counts) {
          if (start >= range.start && start < range.end) current.add(periodOf(start), day.group, counts);
        }
        if (ready.length < ROWS_AT_ONCE) continue;
        yield ready;
        ready = [];
      }
    }
    current?.moveTo(ready, this.nameOf);
    if (ready.length > 0) yield ready;
  }

  /** Every period that has begun, even with no calls, and the Consumer's calls in it in all groups together. */
  async series(coverage: Coverage, by: Period, consumerId: string): Promise<[ReportPeriod, Counts][]> {
    const { range } = coverage;
    const end = Math.min(range.end, this.now() + 1);
    if (end - range.start > MAX_PERIODS * by.ms) throw invalid(`a series has at most ${MAX_PERIODS} ${by.name}s`);
    const sums = new Map<number, Counts>();
    for await (const rows of this.rows(coverage, by, consumerId)) {
      for (const row of rows) {
        const sum = sums.get(row.period.start) ?? noCounts();
        addCounts(sum, row);
        sums.set(row.period.start, sum);
      }
    }
    const series: [ReportPeriod, Counts][] = [];
    for (let at = range.start; at < end; ) {
      const period = reportPeriod(at, coverage, by);
      series.push([period, sums.get(period.start) ?? noCounts()]);
      at = period.end;
    }
    return series;
  }

  /** The latest spells that reach into the range, oldest first. */
  async spells({ range }: Coverage, consumerId: string): Promise<{ spells: Spell[]; hasMore: boolean }> {
    const { spells, hasMore } = await joinSpells(this.store.spells(consumerId, range), MAX_SPELLS);
    return { spells: spells.filter(({ to }) => to >= range.start), hasMore };
  }

  knows(consumerId: string): Promise<boolean> {
    return consumerId === NONE ? Promise.resolve(false) : this.store.has(consumerId);
  }

  consumersSince(time: number): Promise<string[]> {
    return this.store.consumerIds(time - LONGEST_DAY_MS).catch(throwUnreadable);
  }
}

/** The driver's errors do not say what it is that is down. */
function throwUnreadable(error: unknown): never {
  throw new Error(`the usage history cannot be read from MongoDB: ${causeOf(error)}`);
}

class ConsumerRows {
  /** The latest that was stored. */
  name: string | undefined;
  private readonly byPeriod = new Map<number, ReportRow[]>();

  constructor(readonly consumerId: string) {}

  add(period: ReportPeriod, group: string, counts: Counts): void {
    const rows = this.byPeriod.get(period.start) ?? [];
    let row = rows.find((each) => each.group === group);
    if (row === undefined) {
      row = { consumerId: this.consumerId, consumerName: undefined, period, group, ...noCounts() };
      this.byPeriod.set(period.start, [...rows, row]);
    }
    addCounts(row, counts);
  }

  moveTo(ready: ReportRow[], nameOf: NameSource): void {
    const name = this.name ?? nameOf(this.consumerId);
    const rows = [...this.byPeriod.values()].flat();
    for (const row of rows.sort((a, b) => a.period.start - b.period.start || (a.group < b.group ? -1 : 1))) {
      row.consumerName = name;
      ready.push(row);
    }
  }
}

/** The calendar is slow, and every Consumer has the same hours. */
function periodFinder(coverage: Coverage, by: Period): (at: number) => ReportPeriod {
  const periods = new Map<number, ReportPeriod>();
  return (at) => {
    const period = periods.get(at) ?? reportPeriod(at, coverage, by);
    periods.set(at, period);
    return period;
  };
}

function reportPeriod(at: number, { calendar, gaps }: Coverage, by: Period): ReportPeriod {
  const period = periodAt(at, by, calendar);
  return { ...period, incomplete: gaps.some((gap) => overlap(gap, period)) };
}
