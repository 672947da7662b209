import { isIPv4, isIPv6 } from "node:net";
import { LRUCache } from "lru-cache";

/** Longer than any address with brackets, a zone and a port. */
export const MAX_SPELLING = 100;
const DOT = ".".charCodeAt(0);
const ZERO = "0".charCodeAt(0);
const WITH_PORT = /^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/;
const IPV4_MAPPED = /^::ffff:[^:]+:[^:]+$/;

const canonical = new LRUCache<string, string>({ max: 50_000 });

/** One spelling for each address, whatever its case, zeros, brackets, zone, port or IPv4 mapping. */
export function canonicalAddress(spelling: string): string | undefined {
  if (spelling.length > MAX_SPELLING) return undefined;
  if (isIPv4(spelling)) return spelling;
  const trimmed = spelling.trim();
  const [, bracketed, dotted] = WITH_PORT.exec(trimmed) ?? [];
  const bare = bracketed ?? dotted ?? trimmed;
  if (isIPv4(bare)) return bare;
  const known = canonical.get(bare);
  if (known !== undefined) return known;
  const unzoned = bare.includes("%") ? bare.slice(0, bare.indexOf("%")) : bare;
  if (!isIPv6(unzoned)) return undefined;
  // The old form of the mapping, ::192.0.2.1.
  if (unzoned.startsWith("::") && isIPv4(unzoned.slice(2))) return unzoned.slice(2);
  const ipv6 = shortest(unzoned);
  const address = IPV4_MAPPED.test(ipv6) ? ipv4In(hexOf(ipv6), 96) : ipv6;
  // Not under the spelling given, which would keep alive the whole header that it was cut from.
  if (ipv6 === bare) canonical.set(ipv6, address);
  return address;
}

/** A URL's host is in RFC 5952's spelling, and Node's parser for it is several times as fast as an address library. */
function shortest(ipv6: string): string {
  return new URL(`ws://[${ipv6}]`).hostname.slice(1, -1);
}

/** All 32 digits of a canonical IPv6 address. */
function hexOf(address: string): string {
  let head = "";
  let tail = "";
  for (const group of address.split(":")) {
    if (group !== "") tail += group.padStart(4, "0");
    else if (head === "") [head, tail] = [tail, ""];
  }
  return head + tail.padStart(32 - head.length, "0");
}

function ipv4In(hex: string, firstBit: number, mask = 0): string {
  return ipv4Text(Number.parseInt(hex.slice(firstBit / 4, firstBit / 4 + 8), 16) ^ mask);
}

function ipv4Text(number: number): string {
  return `${number >>> 24}.${(number >>> 16) & 255}.${(number >>> 8) & 255}.${number & 255}`;
}

/** RFC 8215's block for a network's own NAT64, which chooses a prefix of 48 to 96 bits in it. */
const LOCAL_NAT64 = "0064ff9b0001";
const MAY_HOLD_IPV4 = /^(64:ff9b|2002|2001:0?):/;

/** The IPv4 host behind a NAT64, 6to4 or Teredo address. `address` must be canonical. */
export function ipv4Behind(address: string): string | undefined {
  if (!MAY_HOLD_IPV4.test(address)) return undefined;
  const hex = hexOf(address);
  if (hex.startsWith("2002")) return ipv4In(hex, 16);
  // Teredo inverts its bits.
  if (hex.startsWith("20010000")) return ipv4In(hex, 96, -1);
  // Any prefix but a /96 leaves the last 24 bits empty, and the address does not tell which it is.
  const atEnd = hex.startsWith(LOCAL_NAT64) ? !hex.endsWith("000000") : hex.startsWith("0064ff9b0000000000000000");
  return atEnd ? ipv4In(hex, 96) : undefined;
}

export function isLocalNat64(address: string): boolean {
  return address.startsWith("64:ff9b:1:");
}

export interface AddressBits {
  readonly width: 32 | 128;
  readonly bits: bigint;
}

/** Digit by digit, since every Check does this. `address` must be canonical. */
export function ipv4Number(address: string): number {
  let number = 0;
  let octet = 0;
  for (let at = 0; at < address.length; at++) {
    const code = address.charCodeAt(at);
    if (code === DOT) number = (number + octet) * 256;
    octet = code === DOT ? 0 : octet * 10 + code - ZERO;
  }
  return number + octet;
}

/** `address` must be canonical. */
export function bitsOf(address: string): AddressBits {
  return address.includes(":")
    ? { width: 128, bits: BigInt(`0x${hexOf(address)}`) }
    : { width: 32, bits: BigInt(ipv4Number(address)) };
}

export function addressOf({ width, bits }: AddressBits): string {
  if (width === 32) return ipv4Text(Number(bits));
  const hex = bits.toString(16).padStart(32, "0");
  let groups = hex.slice(0, 4);
  for (let at = 4; at < 32; at += 4) groups += `:${hex.slice(at, at + 4)}`;
  return shortest(groups);
}
