import type { Limits, LimitsChange } from "../gen/obp/limiter/v1/operator_pb.js";
import { PERIODS, type PeriodName, UNLIMITED } from "../policy/periods.js";

export function count(value: number): string {
  return value.toLocaleString("en");
}

/** Where the figures have a gap, 0 would be a claim that nobody can make. */
export function callsText(calls: number, incomplete: boolean): string {
  if (!incomplete) return count(calls);
  return calls === 0 ? "unknown" : `≥ ${count(calls)}`;
}

/** In its two largest units. */
export function duration(seconds: number): string {
  const whole = Math.max(0, Math.round(seconds));
  const parts = [
    [Math.floor(whole / 86_400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"],
    [whole % 60, "s"],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  const shown = first === -1 ? [] : parts.slice(first, first + 2).filter(([amount]) => amount > 0);
  return shown.map((part) => part.join(" ")).join(" ") || "0 s";
}

/** A time stays in the zone that the API gave it in: UTC as in the log, or for usage `quota.time_zone`. */
function zoneOf(iso: string): string {
  return `UTC${/[+-]\d\d:\d\d$/.exec(iso)?.[0] ?? ""}`;
}

export function clockTime(iso = ""): string {
  return `${iso.slice(11, 19)} ${zoneOf(iso)}`;
}

export function dateTime(iso = ""): string {
  return `${iso.slice(0, 10)} ${iso.slice(11, 16)} ${zoneOf(iso)}`;
}

export function exactTime(iso: string): string {
  return `${iso.slice(0, 10)} ${clockTime(iso)}`;
}

export function limitText(limit: number): string {
  return limit === UNLIMITED ? "no limit" : count(limit);
}

/** Of the periods that it names. */
export function limitsText(limits: Partial<Record<PeriodName, number>> = {}): string {
  return PERIODS.flatMap(({ name }) => {
    const limit = limits[name];
    return limit === undefined ? [] : `${limitText(limit)} per ${name}`;
  }).join(", ");
}

export function effectText(effect: LimitsChange | undefined): string {
  const changes = PERIODS.flatMap(({ name }) => {
    const [before, after] = [effect?.before, effect?.after].map((limits?: Limits) =>
      limitText(limits?.[name] ?? UNLIMITED),
    );
    return before === after ? [] : `per ${name} from ${before} to ${after}`;
  });
  return changes.length === 0 ? "The limits in force stay the same." : `The limits change: ${changes.join("; ")}.`;
}

/** One of the API's notes, without the command that it may end by advising: the page has a button for that. */
export function noteText(note: string): string {
  const plain = note.replace(/; `limits [^;]*$/, "").replace(/\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)/g, dateTime);
  return `Note: ${plain}.`;
}
