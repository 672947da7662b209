const ISO_8601 = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;

/** Milliseconds since the epoch, from a date or ISO 8601 text. With no zone it is UTC, never this machine's time. */
export function readInstant(value: unknown): number | undefined {
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? undefined : value.getTime();
  const match = typeof value === "string" ? ISO_8601.exec(value.trim().toUpperCase()) : null;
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
