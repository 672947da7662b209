import { type AddressBits, addressOf, bitsOf, canonicalAddress } from "./address.js";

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
  /** Longest prefix first. */
  private readonly lengths: { width: number; hostBits: bigint; networks: Map<string, T> }[] = [];

  static of(ranges: readonly AddressRange[]): AddressRanges {
    const found = new AddressRanges();
    for (const range of ranges) found.set(range, true);
    return found;
  }

  get isEmpty(): boolean {
    return this.lengths.length === 0;
  }

  set({ width, bits, prefix }: AddressRange, value: T): void {
    const hostBits = BigInt(width - prefix);
    let length = this.lengths.find((other) => other.width === width && other.hostBits === hostBits);
    if (length === undefined) {
      length = { width, hostBits, networks: new Map() };
      this.lengths.push(length);
      this.lengths.sort((a, b) => Number(a.hostBits - b.hostBits));
    }
    length.networks.set(networkKey(bits, hostBits), value);
  }

  find(address: string, accept: (value: T) => boolean = () => true): T | undefined {
    if (this.isEmpty) return undefined;
    const { width, bits } = bitsOf(address);
    for (const length of this.lengths) {
      const value = length.width === width ? length.networks.get(networkKey(bits, length.hostBits)) : undefined;
      if (value !== undefined && accept(value)) return value;
    }
    return undefined;
  }

  has(address: string): boolean {
    return this.find(address) !== undefined;
  }
}

/** Text, because V8 hashes a bigint by its low 64 bits alone, which many IPv6 addresses share. */
function networkKey(bits: bigint, hostBits: bigint): string {
  return (bits >> hostBits).toString(16);
}
