// What a replay found, as scripts get it. docs/replay.md describes the fields.
import { MAX_DISORDER } from "./in-order.js";
import type { Format } from "./log-entry.js";
import { type BadLine, EXAMPLES, type LogFile } from "./log-file.js";
import type { LowestLimit } from "./peaks.js";
import { MAX_ROWS, type Row } from "./refusals.js";
import type { Replay } from "./replay.js";

export interface Report {
  readonly calls: number;
  readonly from: string;
  readonly to: string;
  readonly formats: Partial<Record<Format, number>>;
  readonly refused: number;
  readonly in_shadow: number;
  readonly by_limiter: (Row & { limiter: string })[];
  readonly by_scope: (Row & { scope: string })[];
  readonly by_group: (Row & { group: string })[];
  readonly by_address: (Row & { address: string })[];
  readonly by_consumer: (Row & { consumer_id: string })[];
  readonly lowest_limits: LowestLimit[];
  readonly late_lines: number;
  readonly unreadable_lines: number;
  readonly first_unreadable_lines: BadLine[];
  readonly notes: string[];
}

export interface Given {
  readonly records?: string | undefined;
  readonly assumeAnonymous?: boolean | undefined;
}

const NO_CALLER = "names no Consumer, no login's account and no gRPC channel, so limits on those cannot be tried";
const CANNOT_TELL: Record<Format, string | undefined> = {
  envoy_json: undefined,
  envoy_default: `Envoy's default format ${NO_CALLER}; it has a client's address only if X-Forwarded-For does`,
  gateway_json: `a gateway's JSON log ${NO_CALLER}`,
  aws_alb: `the log of an AWS balancer ${NO_CALLER}; its client is whoever connected to the balancer`,
  custom: `a log in your own format ${NO_CALLER}`,
  combined: `the combined format ${NO_CALLER}; its times are in whole seconds`,
};

export function reportOn(replay: Replay, logs: readonly LogFile[], given: Given): Report {
  const { counts, by } = replay;
  return {
    calls: counts.calls,
    from: new Date(replay.from ?? 0).toISOString(),
    to: new Date(replay.now).toISOString(),
    formats: replay.formats,
    refused: counts.refused,
    in_shadow: counts.inShadow,
    by_limiter: by.limiter.list("limiter"),
    by_scope: by.scope.list("scope"),
    by_group: by.group.list("group"),
    by_address: by.address.list("address"),
    by_consumer: by.consumer.list("consumer_id"),
    lowest_limits: replay.peaks.lowestLimits(replay.rules),
    late_lines: counts.late,
    unreadable_lines: logs.reduce((total, { badLines }) => total + badLines, 0),
    first_unreadable_lines: logs.flatMap(({ firstBadLines }) => firstBadLines).slice(0, EXAMPLES),
    notes: notesOn(replay, logs, given),
  };
}

function notesOn({ counts, formats, by }: Replay, logs: readonly LogFile[], given: Given): string[] {
  const { unnamed, withoutAddress, withoutRequest, forwarded, ofProxy, unclear, asLogged, late } = counts;
  const unlisted = Math.max(by.address.unlisted, by.consumer.unlisted);
  const ofUnnamed = given.assumeAnonymous
    ? "were taken as anonymous, so a Consumer's calls among them may be wrongly refused"
    : "met no quota and no group's limits; --assume-anonymous counts them by address";
  return [
    ...logs.map(({ name, damage }) => damage && `${name} is damaged (${damage}), and only its start was replayed`),
    ...Object.keys(formats).map((format) => CANNOT_TELL[format as Format]),
    unnamed > 0 && `${unnamed} calls have no caller in the log, and ${ofUnnamed}`,
    withoutAddress > 0 && `${withoutAddress} calls have no IP address in the log, so no address's own limit applied`,
    formats.envoy_json && given.records === undefined && "with no --records, every Consumer had the default limits",
    asLogged > 0 && `${asLogged} refusals came of penalties or of wasted look-ups, and are reported as logged`,
    forwarded > 0 &&
      `${forwarded} calls were counted against the host that forwarded them; if it is your balancer, set trust.proxy`,
    ofProxy > 0 &&
      `${ofProxy} calls were counted against one of trust.proxy.peers; if the log has their clients, give --log-format`,
    unclear > 0 && `${unclear} lines do not tell which address is the client's, so no address's own limit applied`,
    withoutRequest > 0 && `${withoutRequest} lines are of connections that made no readable request`,
    late > 0 &&
      `${late} lines were left out for being over ${MAX_DISORDER} lines out of order; name each log by itself, not joined to others`,
    unlisted > 0 && `the tables hold ${MAX_ROWS} rows each, and lack ${unlisted} refusals of those who came later`,
  ].filter((note) => typeof note === "string");
}
