import { once } from "node:events";
import { toJsonString } from "@bufbuild/protobuf";
import type { Client } from "@connectrpc/connect";
import type { NearLimit, UsageCoverage, UsageRows } from "../gen/obp/limiter/v1/usage_pb.js";
import {
  NearLimitsSchema,
  RefusalsSchema,
  UsageCoverageSchema,
  UsageRowSchema,
  UsageService,
  WebhookTestedSchema,
} from "../gen/obp/limiter/v1/usage_pb.js";
import { type ClientOptions, JSON_STYLE, show, withService } from "./operator-client.js";
import { print, printTable, remark } from "./output.js";
import { printNotes } from "./tables.js";

interface RangeOptions extends ClientOptions {
  readonly anonymous?: boolean;
  readonly month?: string;
  readonly from?: string;
  readonly to?: string;
}

/** A longer table is printed in parts, so that memory stays bounded. */
const MAX_TABLE_ROWS = 20_000;

function withUsage<T>(options: ClientOptions, work: (usage: Client<typeof UsageService>) => Promise<T>): Promise<T> {
  return withService(UsageService, options, work);
}

export function showUsage(
  consumer: string | undefined,
  options: RangeOptions & { by?: string; csv?: boolean },
): Promise<void> {
  const { anonymous, month, from, to, by } = options;
  const request = { consumer, anonymous, month, from, to, by };
  return withUsage(options, async (usage) => {
    if (!options.csv) return (options.json ? printRowsAsJson : printRows)(usage.listUsage(request));
    for await (const { coverage, text } of usage.getUsageCsv(request)) {
      printCoverage(coverage);
      await write(text);
    }
  });
}

export async function showRefusals(consumer: string | undefined, options: RangeOptions): Promise<void> {
  const { anonymous, month, from, to } = options;
  const answer = await withUsage(options, (usage) => usage.listRefusals({ consumer, anonymous, month, from, to }));
  show(options, RefusalsSchema, answer, ({ spells, coverage }) => {
    if (spells.length === 0) print(`No refusal is recorded from ${coverage?.from} to ${coverage?.to}.`);
    else {
      printTable(
        ["FROM", "TO", "LIMITER", "LIMIT", "REFUSED"],
        spells.map((spell) => [
          spell.from,
          spell.to,
          spell.limiter,
          limitText(spell, spell.within),
          `${spell.refused}`,
        ]),
      );
    }
    printCoverage(coverage);
  });
}

export async function showNearLimits(options: ClientOptions & { atLeast: number; limit: number }): Promise<void> {
  const request = { atLeastPercent: options.atLeast, limit: options.limit };
  const answer = await withUsage(options, (usage) => usage.listNearLimits(request));
  show(options, NearLimitsSchema, answer, ({ consumers }) => {
    if (consumers.length === 0) {
      print(`No Consumer has used ${options.atLeast ? `${options.atLeast}%` : "any"} of an hour's or a longer limit.`);
      return;
    }
    printTable(
      ["CONSUMER", "NAME", "USED", "CALLS", "LIMIT", "RUNS OUT", "RESETS"],
      consumers.map((near) => [
        near.consumerId,
        near.consumerName,
        `${near.percent}%`,
        `${near.count}`,
        limitText(near, near.group),
        runsOutText(near),
        near.resetsAt,
      ]),
    );
  });
}

export async function testWebhook(options: ClientOptions): Promise<void> {
  const answer = await withUsage(options, (usage) => usage.testWebhook({}));
  show(options, WebhookTestedSchema, answer, () => print("The receiver at notify.webhook_url accepted a signed test."));
}

async function printRows(pages: AsyncIterable<UsageRows>): Promise<void> {
  let coverage: UsageCoverage | undefined;
  let table: string[][] = [];
  const headings = ["CONSUMER", "NAME", "PERIOD", "GROUP", "SERVED", "COST", "WARNED", "REFUSED", "REFUSED BY"];
  for await (const page of pages) {
    coverage ??= page.coverage;
    if (table.length >= MAX_TABLE_ROWS) {
      printTable(headings, table);
      table = [];
    }
    for (const row of page.rows) {
      table.push([
        ...[
          row.consumerId || "-",
          row.consumerName,
          row.period + (row.incomplete ? " (incomplete)" : ""),
          row.group || "-",
        ],
        ...[row.served, row.cost, row.warned, row.refused].map(String),
        Object.entries(row.refusedBy)
          .map(([limit, calls]) => `${limit} ${calls}`)
          .join(", "),
      ]);
    }
  }
  if (table.length === 0) print(`No call is recorded from ${coverage?.from} to ${coverage?.to}.`);
  else printTable(headings, table);
  printCoverage(coverage);
}

/** One object, with a row to a line. */
async function printRowsAsJson(pages: AsyncIterable<UsageRows>): Promise<void> {
  let separator = "\n";
  for await (const { coverage, rows } of pages) {
    if (coverage) await write(`{"coverage":${toJsonString(UsageCoverageSchema, coverage, JSON_STYLE)},"rows":[`);
    if (rows.length === 0) continue;
    await write(separator + rows.map((row) => toJsonString(UsageRowSchema, row, JSON_STYLE)).join(",\n"));
    separator = ",\n";
  }
  await write("\n]}\n");
}

function printCoverage(coverage: UsageCoverage | undefined): void {
  if (coverage === undefined) return;
  const { notes, writtenUntil, to } = coverage;
  printNotes(notes);
  if (Date.parse(writtenUntil) < Date.parse(to)) remark(`Calls after ${writtenUntil} may not be in yet.`);
}

function limitText({ limit, period }: { limit: number; period: string }, within: string): string {
  return `${limit} per ${period}${within && ` in ${within}`}`;
}

function runsOutText({ count, limit, runsOutAt }: NearLimit): string {
  return count >= limit ? "has run out" : (runsOutAt ?? "not before it resets");
}

async function write(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}
