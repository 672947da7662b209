// The tables that several commands print.
import type {
  Record as LimitRecord,
  Limits,
  LimitsChange,
  Override,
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

export function printOverrides(overrides: readonly Override[]): void {
  const limitsText = ({ limits }: Override): string =>
    PERIODS.flatMap(({ name }) => {
      const limit = limits?.[name];
      return limit === undefined ? [] : `${limit === UNLIMITED ? "no limit" : limit} per ${name}`;
    }).join(", ");
  printTable(
    ["ID", "CONSUMER", "NAME", "GROUP", "LIMITS", "FROM", "UNTIL", "BY", "REASON"],
    overrides.map((override) => [
      ...[override.id, override.consumerId, override.consumerName ?? "", override.group ?? "-"],
      override.kind === "suspension" ? "suspended" : limitsText(override),
      ...[timeText(override.fromDate), timeText(override.toDate) || "restored", override.createdBy, override.reason],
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

export function printEffects(effects: readonly LimitsChange[]): void {
  printLimits(
    ["CONSUMER", "ACTIVE LIMITS"],
    effects.flatMap(({ consumerId, group, at, before, after }): [string[], Limits | undefined][] => {
      const scope = `${group ? ` in ${group}` : ""}${at ? `, at ${timeText(at)}` : ""}`;
      return [
        [[consumerId, `before${scope}`], before],
        [["", `after${scope}`], after],
      ];
    }),
  );
}

/** Such as "Records: 2 added, 1 unchanged". */
export function summaryOf(what: string, counts: Readonly<Record<string, number>>, dryRun = false): string {
  const parts = Object.entries(counts).flatMap(([done, count]) => (count > 0 ? `${count} ${done}` : []));
  return `${dryRun ? "Dry run, nothing is written. " : ""}${what}: ${parts.join(", ") || "nothing to change"}`;
}

export function printChange(change: RecordsChanged): void {
  const { added, updated, removed, unchanged, records, overrides } = change;
  const summary = summaryOf("Records", { added, updated, removed, unchanged }, change.dryRun);
  print(change.noEffect ? `${summary}, with no effect on the active limits` : summary);
  if (overrides !== undefined)
    print(
      summaryOf("Overrides", { added: overrides.added, updated: overrides.updated, unchanged: overrides.unchanged }),
    );
  if (records.length > 0) {
    print(...(records.length < added + updated + removed ? ["", `The first ${records.length}:`] : [""]));
    printRecords(records);
    print("");
    printEffects(change.consumers);
  }
  printNotes(change.notes);
}

export function printNotes(notes: readonly string[]): void {
  for (const note of notes) remark(`Note: ${note}.`);
}
