import { isIPv4, isIPv6 } from "node:net";
import ipaddr from "ipaddr.js";
import { LRUCache } from "lru-cache";

/** Longer than any address with brackets, a zone and a port. */
const MAX_SPELLING = 100;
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
  canonical.set(spelling, address);
  return address;
}

export interface AddressBits {
  readonly width: 32 | 128;
  readonly bits: bigint;
}

const parsed = new LRUCache<string, AddressBits>({ max: 50_000 });

/** `address` must be canonical. */
export function bitsOf(address: string): AddressBits {
  let found = parsed.get(address);
  if (found === undefined) {
    const bytes = Buffer.from(ipaddr.parse(address).toByteArray());
    found = { width: bytes.length === 4 ? 32 : 128, bits: BigInt(`0x${bytes.toString("hex")}`) };
    parsed.set(address, found);
  }
  return found;
}

export function addressOf({ width, bits }: AddressBits): string {
  return ipaddr.fromByteArray([...Buffer.from(bits.toString(16).padStart(width / 4, "0"), "hex")]).toString();
}
