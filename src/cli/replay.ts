import { resolve } from "node:path";
import { tuneHeap } from "../base/heap.js";
import { InputError, type Problem } from "../base/problems.js";
import { loadConfig } from "../config/config.js";
import { parseSubject } from "../policy/subjects.js";
import { inOrder } from "../replay/in-order.js";
import { LogFile } from "../replay/log-file.js";
import { lineReader } from "../replay/log-formats.js";
import type { Row } from "../replay/refusals.js";
import { Replay } from "../replay/replay.js";
import { type Given, type Report, reportOn } from "../replay/report.js";
import { FORWARDED_FOR } from "../request/address-headers.js";
import { viewsOf } from "../stores/records/records-file.js";
import { EXIT } from "./exit-codes.js";
import { print, printJson, printTable, remark } from "./output.js";
import { showProgress } from "./progress.js";
import { limitText, printNotes, timeText } from "./tables.js";

interface ReplayOptions extends Given {
  readonly config?: string;
  readonly logFormat?: string;
  readonly limit: number;
  readonly json?: boolean;
}

export async function replayLogs(paths: readonly string[], options: ReplayOptions): Promise<void> {
  tuneHeap();
  const config = loadConfig({ file: options.config, environment: process.env });
  const { records, overrides } = await viewsOf(options.records);
  const replay = new Replay(config, records, options.assumeAnonymous ?? false, overrides);
  const header = config.settings["trust.proxy.header"];
  const readLine = lineReader(header.toLowerCase(), options.logFormat);
  const distinct = new Map(paths.map((path) => [resolve(path), path]));
  const logs = Array.from(distinct.values(), (path) => new LogFile(path, readLine));
  const total = (of: "size" | "bytesRead" | "entriesRead"): number => logs.reduce((sum, log) => sum + log[of], 0);
  const endProgress = showProgress(() => ({
    share: logs.every(({ size }) => size > 0)
      ? Math.min(1, total("bytesRead") / total("size")) * (replay.counts.calls / (total("entriesRead") || 1))
      : undefined,
    text: `${replay.counts.calls} calls`,
  }));
  try {
    for await (const entries of inOrder(logs.map((log) => log.entries()))) {
      for (const entry of entries) await replay.take(entry);
    }
  } finally {
    endProgress();
  }
  const { calls, unclear } = replay.counts;
  if (calls === 0) throw new InputError(logs.map((log) => whyNothingIn(log, options.logFormat)));
  if (unclear > calls / 2) {
    const where = logs.map(({ name }) => name).join(", ");
    throw new InputError([{ where, message: `${unclear} of ${calls} lines ${whyNoClient(header)}` }]);
  }

  const report = reportOn(replay, logs, options);
  if (options.json) printJson(report);
  else printReport(report, options.limit);
  // A few long streams are late in any busy log.
  if (logs.some(({ damage }) => damage !== undefined) || report.late_lines + unclear > calls / 100)
    process.exitCode = EXIT.incomplete;
}

function whyNothingIn({ name, damage, firstBadLines: [bad] }: LogFile, format: string | undefined): Problem {
  if (bad === undefined) return { where: name, message: damage ?? "it holds no request" };
  if (bad.text.includes("\ufffd")) return { where: name, message: "it is neither UTF-8 text nor gzip" };
  const cause =
    format === undefined
      ? "no line is of a format that replay knows; for an nginx log, give its log_format as --log-format"
      : "no line matches --log-format";
  return { where: bad.where, message: `${cause}: ${bad.text}` };
}

function whyNoClient(header: string): string {
  if (header.toLowerCase() === FORWARDED_FOR) {
    return (
      "have several addresses, and do not tell which is the client's. Name the fields in nginx's way, as in " +
      `--log-format '$http_x_forwarded_for $remote_addr - $remote_user [$time_local] "$request" $status'`
    );
  }
  const field = header.toLowerCase().replaceAll("-", "_");
  return (
    `do not show ${header}, which trust.proxy.header names. If they hold it, give --log-format, with ` +
    `$http_${field} in its place; in a JSON log, call its field ${field}. ` +
    "For the log of the proxy that clients connect to, set trust.proxy.enabled: false"
  );
}

function printReport(report: Report, limit: number): void {
  const { calls, from, to, refused, in_shadow: inShadow, lowest_limits: lowest } = report;
  print(
    `${calls} calls from ${timeText(from)} to ${timeText(to)}`,
    `${refused} would be refused${inShadow > 0 ? `, ${inShadow} of them only once their limiter leaves shadow mode` : ""}`,
  );
  printRefusals("limiter", report.by_limiter, limit);
  printRefusals("scope", report.by_scope, limit);
  printRefusals("group", report.by_group, limit);
  printRefusals("address", report.by_address, limit);
  printRefusals("consumer_id", report.by_consumer, limit);
  if (lowest.length > 0) {
    print("", "The lowest limits that would have refused nobody:");
    printTable(
      ["SETTING", "NOW", "LOWEST", "REACHED BY"],
      lowest.map((row) => [row.setting, limitText(row.current), `${row.lowest}`, ownerOf(row.reached_by)]),
    );
  }
  if (report.notes.length + report.unreadable_lines > 0) remark("");
  printNotes(report.notes);
  if (report.unreadable_lines === 0) return;
  remark(
    `Lines that could not be read: ${report.unreadable_lines}. The first:`,
    ...report.first_unreadable_lines.map(({ where, text }) => `  ${where}: ${text}`),
  );
}

function ownerOf(subject: string): string {
  const { by = "address", owner } = parseSubject(subject);
  return ["address", "anonymous", "unidentified"].includes(by) ? owner : [by, owner].filter(Boolean).join(":");
}

function printRefusals<Key extends string>(
  key: Key,
  rows: readonly (Row & Record<Key, string>)[],
  limit: number,
): void {
  if (rows.length === 0) return;
  print("");
  printTable(
    [key.replace("_id", "").toUpperCase(), "REFUSED", "IN SHADOW", "FIRST", "LAST"],
    rows
      .slice(0, limit)
      .map((row) => [row[key], `${row.refused}`, `${row.in_shadow}`, timeText(row.first), timeText(row.last)]),
  );
  if (rows.length > limit) print(`and ${rows.length - limit} more; see --limit`);
}
