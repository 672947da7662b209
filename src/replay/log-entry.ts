// What replay takes from a line of an access log, whatever its format.
import { canonicalAddress } from "../base/address.js";

export type Format = "envoy_json" | "envoy_default" | "gateway_json" | "combined" | "aws_alb" | "custom";

export interface Addresses {
  readonly peer: string | undefined;
  /** The value of `trust.proxy.header` as Envoy would show it. Undefined when the line does not tell. */
  readonly header: string | undefined;
  /** The line has several addresses, and does not tell which is the peer. */
  readonly ambiguous?: boolean;
}

export interface Entry extends Addresses {
  readonly time: number;
  /** Empty on the line of a connection that made no readable request. */
  readonly method: string;
  readonly path: string;
  readonly status: number;
  readonly format: Format;
  /** What the limiter told Envoy of the call. */
  readonly logged?: unknown;
}

/** Undefined for a line of another format. */
export type LineReader = (line: string) => Entry | undefined;

/** Room for what kubectl, Docker, syslog or a virtual host's name puts before a line. */
export const PREFIX = ".{0,400}?";
/** What stands between quotes. */
export const TEXT = String.raw`(?:[^"\\]|\\.)*`;
/** It captures the method and the target, which is logged as it was sent, even with spaces. */
export const REQUEST_LINE = String.raw`([A-Z][A-Z-]*) (?:https?://[^/\s]*)?([/*]\S*(?: [^\s"]*){0,100}?)(?: HTTP/[\d.]+)?`;

/** Envoy appends its peer to X-Forwarded-For. Other servers log the header as they received it. */
export function withPeer(chain: string | undefined, peer: string | undefined): string {
  return [chain, peer].filter((part) => part && part !== "-").join(",");
}

export function lastIn(chain: string): string | undefined {
  return canonicalAddress(chain.slice(chain.lastIndexOf(",") + 1));
}

const COMBINED_TIME = /^(\d\d)\/([a-z]{3})\/(\d{4}):([\d:.]+ [+-]\d{4})$/i;
const WITH_ZONE = /^\d{4}-.*(Z|[+-]\d\d:?\d\d)$/;
const UNIX_SECONDS = /^\d{10}(\.\d+)?$/;

/** NaN for a time with no zone, which would be read in this machine's. */
export function instantOf(text: string): number {
  if (WITH_ZONE.test(text)) return Date.parse(text);
  const [, day, month, year, rest] = COMBINED_TIME.exec(text) ?? [];
  if (rest !== undefined) return Date.parse(`${day} ${month} ${year} ${rest}`);
  return UNIX_SECONDS.test(text) ? Math.round(Number(text) * 1000) : Number.NaN;
}
