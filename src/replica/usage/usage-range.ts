import { iso, readInstant } from "../../base/instant.js";
import type { Calendar, Span } from "../../policy/calendar.js";
import { DAY, HOUR, MONTH, type Period } from "../../policy/periods.js";
import { invalid } from "../service-error.js";

/** A time that names no zone is in `quota.time_zone`. With nothing given, it is this month. */
export interface RangeRequest {
  readonly month?: string | undefined;
  readonly from?: string | undefined;
  /** A date with no time takes in that whole day. */
  readonly to?: string | undefined;
}

/** An hour, a day or a month. */
export interface NamedSpan extends Span {
  /** `2027-01-31T13:00+01:00`, `2027-01-31` or `2027-01`. */
  readonly name: string;
}

const HAS_ZONE = /\d:\d\d.*(z|utc|[+-][\d:]+)$/i;
const ONLY_A_DATE = /^[\d-]{10}$/;

/** The whole hours that were asked for. */
export function rangeOf({ month, from, to }: RangeRequest, calendar: Calendar, now: number): Span {
  if (month !== undefined) {
    if (from !== undefined || to !== undefined) throw invalid("give a month, or from and to, but not both");
    const middle = readInstant(`${month.trim()}-15`);
    if (middle === undefined) throw invalid(`${JSON.stringify(month)} is not a month such as 2027-01`);
    return calendar.spanOf(MONTH, middle);
  }
  if (from === undefined) {
    if (to !== undefined) throw invalid("give the time to start from as well");
    return calendar.spanOf(MONTH, now);
  }
  const { start } = timeIn(from.trim(), calendar);
  const end = to === undefined ? now + 1 : timeIn(to.trim(), calendar).end;
  if (end <= start) throw invalid(to === undefined ? `${from} is in the future` : `${to} is not after ${from}`);
  return { start: calendar.spanOf(HOUR, start).start, end: calendar.spanOf(HOUR, end - 1).end };
}

export function periodNamed(name: string): Period {
  const period = [HOUR, DAY, MONTH].find((each) => each.name === name.trim().toLowerCase());
  if (period === undefined) throw invalid(`usage is by hour, day or month, not by ${JSON.stringify(name)}`);
  return period;
}

export function periodAt(at: number, by: Period, calendar: Calendar): NamedSpan {
  const span = calendar.spanOf(by, at);
  const start = localTime(span.start, calendar);
  const name = by === HOUR ? start.slice(0, 16) + start.slice(19) : start.slice(0, by === DAY ? 10 : 7);
  return { ...span, name };
}

/** ISO 8601 to the second, with the zone's offset. */
export function localTime(at: number, calendar: Calendar): string {
  const offsetMs = calendar.offsetMs(at);
  const offset = offsetMs === 0 ? "Z" : `${offsetMs < 0 ? "-" : "+"}${iso(Math.abs(offsetMs)).slice(11, 16)}`;
  return iso(at + offsetMs).slice(0, 19) + offset;
}

/** A whole day for a date, and otherwise one instant. */
function timeIn(text: string, calendar: Calendar): Span {
  const asUtc = readInstant(text);
  if (asUtc === undefined)
    throw invalid(`${JSON.stringify(text)} is not a time such as 2027-01-31 or 2027-01-31T13:00`);
  const inZone = (local: number): number => local - calendar.offsetMs(local - calendar.offsetMs(local));
  // By its noon, since a zone may skip a midnight.
  if (ONLY_A_DATE.test(text)) return calendar.spanOf(DAY, inZone(asUtc + 12 * HOUR.ms));
  const at = HAS_ZONE.test(text) ? asUtc : inZone(asUtc);
  return { start: at, end: at };
}
