import type { Period } from "./periods.js";
import { DAY, HOUR, MINUTE, MONTH, WEEK } from "./periods.js";

/** One period on the calendar. `end` is the first instant of the next. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** A second and a minute always run from their first call. */
export const CALENDAR_PERIODS: readonly Period[] = [HOUR, DAY, WEEK, MONTH];

/** Every zone's offset, and every change of it, is a whole number of these. */
const QUARTER_HOUR_MS = 15 * MINUTE.ms;
/** The epoch was a Thursday. */
const DAYS_SINCE_MONDAY = 3;

/** The hours, days, weeks and months of a time zone, summer time included. A week starts on Monday. */
export class Calendar {
  private readonly format: Intl.DateTimeFormat;

  /** By period index: the start and the end of the period that was last asked about, and the end of the next. */
  private readonly recent: (readonly [number, number, number])[] = [];

  constructor(readonly timeZone: string) {
    this.format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  }

  /** The hour, day, week or month that holds `at`. It takes a fraction of a millisecond, so keep the result. */
  spanOf(period: Period, at: number): Span {
    const quarter = Math.floor(at / QUARTER_HOUR_MS);
    const which = this.numberOf(period, at);
    // A search, since a zone may skip or repeat its midnight.
    const firstOutside = (direction: 1 | -1): number => {
      let [inside, outside] = [0, (2 * period.ms) / QUARTER_HOUR_MS];
      while (outside - inside > 1) {
        const middle = Math.floor((inside + outside) / 2);
        if (this.numberOf(period, (quarter + direction * middle) * QUARTER_HOUR_MS) === which) inside = middle;
        else outside = middle;
      }
      return quarter + direction * outside;
    };
    return { start: (firstOutside(-1) + 1) * QUARTER_HOUR_MS, end: firstOutside(1) * QUARTER_HOUR_MS };
  }

  /** When a window that is open at `at` ends. Undefined for a period that does not follow the calendar. */
  endOf(period: Period, at: number): number | undefined {
    return period.index < HOUR.index ? undefined : this.boundariesNear(period, at)[1];
  }

  /** Enough for a store whose clock differs from ours to pick the end of its own period. */
  boundariesNear(period: Period, at: number): readonly [number, number, number] {
    const known = this.recent[period.index];
    if (known !== undefined && known[0] <= at && at < known[1]) return known;
    const { start, end } = this.spanOf(period, at);
    const boundaries = [start, end, this.spanOf(period, end).end] as const;
    this.recent[period.index] = boundaries;
    return boundaries;
  }

  /** What the zone's clocks are ahead of UTC by. */
  offsetMs(at: number): number {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(this.format.format(at)) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR.ms + Number(minutes) * MINUTE.ms);
  }

  /** The same for all instants of one period, and for no other. */
  private numberOf(period: Period, at: number): number {
    const offset = this.offsetMs(at);
    const local = at + offset;
    const day = Math.floor(local / DAY.ms);
    if (period === MONTH) return new Date(local).getUTCFullYear() * 12 + new Date(local).getUTCMonth();
    if (period === WEEK) return Math.floor((day + DAYS_SINCE_MONDAY) / 7);
    // With the offset, so that the hour that summer time's end repeats is two hours.
    return period === DAY ? day : Math.floor(local / HOUR.ms) * HOUR.ms - offset;
  }
}
