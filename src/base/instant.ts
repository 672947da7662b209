import { LRUCache } from "lru-cache";

const ISO_8601 = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;

/** The records of a large import share a few dates. */
const known = new LRUCache<string, number>({ max: 1000 });
const MAX_KNOWN_LENGTH = 40;

/** Milliseconds since the epoch, from a date or ISO 8601 text. With no zone it is UTC, never this machine's time. */
export function readInstant(value: unknown): number | undefined {
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? undefined : value.getTime();
  if (typeof value !== "string") return undefined;
  const cached = known.get(value);
  if (cached !== undefined) return cached;
  const instant = parseInstant(value);
  if (instant !== undefined && value.length <= MAX_KNOWN_LENGTH) known.set(value, instant);
  return instant;
}

function parseInstant(text: string): number | undefined {
  const match = ISO_8601.exec(text.trim().toUpperCase());
  if (match === null) return undefined;
  const [, day = "", time = "00:00", seconds = ":00", zone = "Z"] = match;
  const offset =
    zone === "Z" || zone === "UTC" ? "Z" : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}`;
  const instant = Date.parse(`${day}T${time}${seconds}${offset}`);
  // Date.parse would roll 30 February over into March.
  const dayExists = new Date(day).getUTCDate() === Number(day.slice(8));
  return dayExists && !Number.isNaN(instant) ? instant : undefined;
}

export function iso(ms: number): string {
  return new Date(ms).toISOString();
}

const HOUR_MS = 3_600_000;

/** The first instant after something that lasts "to" `text`. A date alone means the whole of that day. */
export function readUntil(text: unknown): number | undefined {
  const instant = readInstant(text);
  const isDay = typeof text === "string" && !text.includes(":");
  return instant !== undefined && isDay ? instant + 24 * HOUR_MS : instant;
}

/** The last instant of something that lasts "to" `text`, so that it does not reach into the hour that starts there. */
export function readLastInstant(text: unknown): number | undefined {
  const until = readUntil(text);
  return until !== undefined && until % HOUR_MS === 0 ? until - 1 : until;
}
