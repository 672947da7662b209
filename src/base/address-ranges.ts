import { type AddressBits, addressOf, bitsOf, canonicalAddress, ipv4Number } from "./address.js";

export interface AddressRange extends AddressBits {
  readonly prefix: number;
}

/** An address, or a CIDR range. Bits beyond the prefix are dropped. */
export function parseRange(text: string): AddressRange | undefined {
  const [, spelling = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text.trim()) ?? [];
  const address = canonicalAddress(spelling);
  if (address === undefined) return undefined;
  const { width } = bitsOf(address);
  // The prefix of an IPv4-mapped range counts the 96 bits of the mapping.
  const mapped = width === 32 && spelling.includes("::");
  const prefix = length === undefined ? width : Number(length) - (mapped ? 96 : 0);
  return prefix >= 0 && prefix <= width ? networkOf(address, prefix) : undefined;
}

/** The range, or what is wrong with it. Here a slip such as /2 for /24 would shut out a quarter of the world. */
export function rangeToPenalise(text: string): AddressRange | string {
  const range = parseRange(text);
  if (range === undefined) return "this is not an IP address or a CIDR range";
  const startsThere = canonicalAddress(text.split("/")[0] ?? "") === addressOf(range);
  return startsThere ? range : `no range starts there; if you mean ${rangeText(range)}, write that`;
}

export function networkOf(address: string, prefix: number): AddressRange {
  const { width, bits } = bitsOf(address);
  const hostBits = BigInt(width - prefix);
  return { width, bits: (bits >> hostBits) << hostBits, prefix };
}

/** The canonical spelling. A single address has no prefix. */
export function rangeText(range: AddressRange): string {
  return range.prefix === range.width ? addressOf(range) : `${addressOf(range)}/${range.prefix}`;
}

export function contains(outer: AddressRange, inner: AddressRange): boolean {
  const hostBits = BigInt(outer.width - outer.prefix);
  return (
    outer.width === inner.width && outer.prefix <= inner.prefix && outer.bits >> hostBits === inner.bits >> hostBits
  );
}

/** Finds an address's range in time that grows with the number of distinct prefix lengths, not of ranges. */
export class AddressRanges<T = true> {
  /** By prefix length, longest first. */
  private readonly ipv4: Networks<T>[] = [];
  private readonly ipv6: Networks<T>[] = [];

  static of(ranges: readonly AddressRange[]): AddressRanges {
    const found = new AddressRanges();
    for (const range of ranges) found.set(range, true);
    return found;
  }

  get isEmpty(): boolean {
    return this.ipv4.length + this.ipv6.length === 0;
  }

  set({ width, bits, prefix }: AddressRange, value: T): void {
    const family = width === 32 ? this.ipv4 : this.ipv6;
    const hostBits = width - prefix;
    let networks = family.find((other) => other.hostBits === hostBits);
    if (networks === undefined) {
      networks = { hostBits, values: new Map() };
      family.push(networks);
      family.sort((a, b) => a.hostBits - b.hostBits);
    }
    networks.values.set(networkKey(width === 32 ? Number(bits) : bits, hostBits), value);
  }

  find(address: string, accept?: (value: T) => boolean): T | undefined {
    if (this.isEmpty) return undefined;
    const bits = address.includes(":") ? bitsOf(address).bits : ipv4Number(address);
    for (const { hostBits, values } of typeof bits === "number" ? this.ipv4 : this.ipv6) {
      const value = values.get(networkKey(bits, hostBits));
      if (value !== undefined && (accept === undefined || accept(value))) return value;
    }
    return undefined;
  }

  has(address: string): boolean {
    return this.find(address) !== undefined;
  }
}

interface Networks<T> {
  readonly hostBits: number;
  readonly values: Map<number | string, T>;
}

function networkKey(bits: number | bigint, hostBits: number): number | string {
  if (typeof bits === "number") return hostBits === 32 ? 0 : bits >> hostBits;
  // Text, because V8 hashes a bigint by its low 64 bits alone, which many IPv6 addresses share.
  return (bits >> BigInt(hostBits)).toString(16);
}
