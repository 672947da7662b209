export function count(value: number): string {
  return value.toLocaleString("en");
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

/** The API's times are in UTC, as the log's are. */
export function clockTime(iso: string | undefined): string {
  return iso?.slice(11, 19) ?? "";
}

export function dateTime(iso: string | undefined): string {
  return iso?.slice(0, 16).replace("T", " ") ?? "";
}
