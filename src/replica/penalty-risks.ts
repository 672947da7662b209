import { type AddressRange, contains, parseRange, rangeText } from "../base/address-ranges.js";
import type { Settings } from "../config/schema.js";
import { ServiceError } from "./service-error.js";

/** By an address's width. The public block lists stay within these. */
const SHORTEST_PREFIX = { 32: 10, 128: 20 } as const;

const INTERNAL = Object.entries({
  loopback: ["127.0.0.0/8", "::1"],
  private: ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"],
  "link-local": ["169.254.0.0/16", "fe80::/10"],
}).map(([kind, ranges]) => ({ kind, ranges: ranges.flatMap((text) => parseRange(text) ?? []) }));

const MAX_NAMED = 20;

/** A range whose penalty could shut out the bank itself. */
export interface RiskyRange {
  readonly range: string;
  /** Completes a sentence that starts with the range. */
  readonly risk: string;
}

/** The same request would succeed with `force`. */
export class ForceNeeded extends ServiceError {
  readonly ranges: readonly RiskyRange[];

  constructor(ranges: readonly RiskyRange[]) {
    const named = ranges.slice(0, MAX_NAMED);
    const sentences = named.map(({ range, risk }) => `${range} ${risk}`);
    if (ranges.length > MAX_NAMED) sentences.push(`${ranges.length - MAX_NAMED} more are like these`);
    super("conflict", sentences.join("; "));
    this.ranges = named;
  }
}

export function riskOf(range: AddressRange, settings: Settings): string | undefined {
  const overlaps = (other: AddressRange): boolean => contains(other, range) || contains(range, other);
  const proxy = settings["trust.proxy.peers"].find(overlaps) ?? settings["trust.certificate.peers"].find(overlaps);
  if (proxy !== undefined) return `overlaps the trusted proxy ${rangeText(proxy)}`;
  if (range.prefix === range.width) return undefined;
  const wide = range.prefix < SHORTEST_PREFIX[range.width];
  const internal = INTERNAL.find(({ ranges }) =>
    ranges.some((other) => (wide ? contains(other, range) : overlaps(other))),
  );
  if (internal !== undefined) return `holds ${internal.kind} addresses, which may be the bank's own`;
  return wide ? `is very wide, more than a /${SHORTEST_PREFIX[range.width]}` : undefined;
}
