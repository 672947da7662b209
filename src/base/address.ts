import { isIPv4, isIPv6 } from "node:net";
import ipaddr from "ipaddr.js";
import { LRUCache } from "lru-cache";

/** Longer than any address with brackets, a zone and a port. */
const MAX_SPELLING = 100;
const DOT = ".".charCodeAt(0);
const ZERO = "0".charCodeAt(0);
const WITH_PORT = /^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/;

// Reading an IPv6 address costs as much as the rest of a decision.
const canonical = new LRUCache<string, string>({ max: 50_000 });

/** One spelling for each address, whatever its case, zeros, brackets, zone, port or IPv4 mapping. */
export function canonicalAddress(spelling: string): string | undefined {
  if (isIPv4(spelling)) return spelling;
  if (spelling.length > MAX_SPELLING) return undefined;
  const known = canonical.get(spelling);
  if (known !== undefined) return known;
  const trimmed = spelling.trim();
  const [, bracketed, dotted] = WITH_PORT.exec(trimmed) ?? [];
  const bare = bracketed ?? dotted ?? trimmed;
  if (isIPv4(bare)) return bare;
  const [unzoned = ""] = bare.split("%");
  if (!isIPv6(unzoned)) return undefined;
  const address = ipaddr.process(unzoned).toString();
  // A copy, or the key would keep alive the whole header that it was cut from.
  canonical.set(Buffer.from(spelling).toString(), address);
  return address;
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

const parsed = new LRUCache<string, AddressBits>({ max: 50_000 });

/** `address` must be canonical. */
export function bitsOf(address: string): AddressBits {
  if (!address.includes(":")) return { width: 32, bits: BigInt(ipv4Number(address)) };
  let found = parsed.get(address);
  if (found === undefined) {
    found = { width: 128, bits: BigInt(`0x${Buffer.from(ipaddr.parse(address).toByteArray()).toString("hex")}`) };
    parsed.set(address, found);
  }
  return found;
}

export function addressOf({ width, bits }: AddressBits): string {
  return ipaddr.fromByteArray([...Buffer.from(bits.toString(16).padStart(width / 4, "0"), "hex")]).toString();
}
