export type PeriodName = "second" | "minute" | "hour" | "day" | "week" | "month";

export interface Period {
  /** Its place in `PERIODS`, and in a subject's stored counters. */
  readonly index: number;
  readonly name: PeriodName;
  readonly ms: number;
}

export const SECOND: Period = { index: 0, name: "second", ms: 1000 };
export const MINUTE: Period = { index: 1, name: "minute", ms: 60 * SECOND.ms };
export const HOUR: Period = { index: 2, name: "hour", ms: 60 * MINUTE.ms };
export const DAY: Period = { index: 3, name: "day", ms: 24 * HOUR.ms };
export const WEEK: Period = { index: 4, name: "week", ms: 7 * DAY.ms };
export const MONTH: Period = { index: 5, name: "month", ms: 30 * DAY.ms };

/** Shortest first. */
export const PERIODS: readonly Period[] = [SECOND, MINUTE, HOUR, DAY, WEEK, MONTH];

export const UNLIMITED = -1;
export const BLOCKED = 0;

export type Limits = Readonly<Record<PeriodName, number>>;

export function limitsFrom(limitOf: (period: Period) => number): Limits {
  return {
    second: limitOf(SECOND),
    minute: limitOf(MINUTE),
    hour: limitOf(HOUR),
    day: limitOf(DAY),
    week: limitOf(WEEK),
    month: limitOf(MONTH),
  };
}

export const NO_LIMITS: Limits = limitsFrom(() => UNLIMITED);

/** Rounds up, so that a client that waits this long is never early. */
export function wholeSeconds(ms: number): number {
  return Math.ceil(ms / SECOND.ms);
}
