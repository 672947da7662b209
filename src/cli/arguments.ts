// Readers of option values, for commander.
import type { Command } from "commander";
import { InvalidArgumentError } from "commander";
import { DAY, HOUR, MINUTE, SECOND, WEEK } from "../policy/periods.js";

const UNITS: Readonly<Record<string, number>> = { s: SECOND.ms, m: MINUTE.ms, h: HOUR.ms, d: DAY.ms, w: WEEK.ms };

export function between(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text.trim()) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a number from ${min} to ${max}.`);
  };
}

export function limit(text: string): number {
  if (!/^(-1|\d{1,15})$/.test(text.trim()))
    throw new InvalidArgumentError("Give a whole number: -1 for no limit, 0 to block.");
  return Number(text);
}

/** In seconds. */
export function duration(text: string): number {
  if (!/^(\d+(\.\d+)?[smhdw])+$/.test(text.trim()))
    throw new InvalidArgumentError("Give a duration such as 90s, 30m, 4h, 1h30m, 2d or 1w.");
  const parts = [...text.matchAll(/([\d.]+)([smhdw])/g)];
  return parts.reduce((ms, [, count, unit = ""]) => ms + Number(count) * (UNITS[unit] ?? 0), 0) / SECOND.ms;
}

export function collect(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

export function withExamples(command: Command, ...examples: readonly string[]): Command {
  return command.addHelpText(
    "after",
    `\nExamples:\n${examples.map((example) => `  obp-limiter ${example}`).join("\n")}`,
  );
}
