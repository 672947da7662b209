// The tables that several commands print.
import type {
  Record as LimitRecord,
  Limits,
  Penalty,
  RecordsChanged,
  Window,
} from "../gen/obp/limiter/v1/operator_pb.js";
import { PERIODS, UNLIMITED } from "../policy/periods.js";
import { print, printTable, remark } from "./output.js";

const PERIOD_HEADINGS = PERIODS.map(({ name }) => name.toUpperCase());

export function limitText(limit: number | undefined): string {
  return limit === undefined || limit === UNLIMITED ? "-" : `${limit}`;
}

export function timeText(time: string | undefined): string {
  return time?.replace(/\.\d+Z$/, "Z") ?? "";
}

export function printRecords(records: readonly LimitRecord[]): void {
  printTable(
    ["ID", "CONSUMER", "NAME", "OWNER", "FROM", "TO", ...PERIOD_HEADINGS],
    records.map((record) => [
      ...[record.rateLimitingId, record.consumerId, record.consumerName, record.source].map((text) => text ?? ""),
      ...[record.fromDate, record.toDate].map(timeText),
      ...[record.perSecondCallLimit, record.perMinuteCallLimit, record.perHourCallLimit].map(limitText),
      ...[record.perDayCallLimit, record.perWeekCallLimit, record.perMonthCallLimit].map(limitText),
    ]),
  );
}

export function printPenalties(penalties: readonly Penalty[]): void {
  printTable(
    ["RANGE", "PER MINUTE", "UNTIL", "BY", "REASON"],
    penalties.map(({ range, perMinuteLimit, expiresAt, createdBy, reason }) => [
      range,
      `${perMinuteLimit}`,
      timeText(expiresAt),
      createdBy,
      reason,
    ]),
  );
}

export function printWindows(windows: readonly Window[]): void {
  printTable(
    ["COUNTER", "PERIOD", "CALLS", "LIMIT", "RESETS IN"],
    windows.map(({ subject, period, count, limit, resetSeconds }) => [
      subject,
      period,
      `${count}`,
      limitText(limit),
      resetSeconds ? `${resetSeconds} s` : "-",
    ]),
  );
}

export function printLimits(
  heading: readonly string[],
  rows: readonly [labels: string[], limits: Limits | undefined][],
): void {
  printTable(
    [...heading, ...PERIOD_HEADINGS],
    rows.map(([labels, limits]) => [...labels, ...PERIODS.map(({ name }) => limitText(limits?.[name]))]),
  );
}

export function printChange({
  added,
  updated,
  removed,
  unchanged,
  records,
  consumers,
  notes,
  dryRun,
}: RecordsChanged): void {
  const counts = Object.entries({ added, updated, removed, unchanged }).filter(([, count]) => count > 0);
  const summary = counts.map(([what, count]) => `${count} ${what}`).join(", ") || "nothing to change";
  print(dryRun ? `Dry run, nothing is written. Records: ${summary}` : `Records: ${summary}`);
  if (records.length > 0) {
    print(...(records.length < added + updated + removed ? ["", `The first ${records.length}:`] : [""]));
    printRecords(records);
    print("");
    printLimits(
      ["CONSUMER", "ACTIVE LIMITS"],
      consumers.flatMap(({ consumerId, before, after }): [string[], Limits | undefined][] => [
        [[consumerId, "before"], before],
        [["", "after"], after],
      ]),
    );
  }
  printNotes(notes);
}

export function printNotes(notes: readonly string[]): void {
  for (const note of notes) remark(`Note: ${note}.`);
}
