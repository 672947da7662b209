// The headers in which a proxy names its client. Each is read from the right, and only as far as is needed, since
// whatever stands further left is the client's own text.
import { canonicalAddress, MAX_SPELLING } from "../base/address.js";

export const FORWARDED_FOR = "x-forwarded-for";
const CLOUDFRONT = "cloudfront-viewer-address";

/** One proxy's entry. */
export interface Hop {
  /** Undefined when the entry is not an address. */
  readonly address: string | undefined;
  /** Where the entry before this one ends. Not above 0 when there is none. */
  readonly rest: number;
}

/** Reads the entry that ends at `end`. */
export type HopReader = (value: string, end: number) => Hop;

/** `header` is in lower case. */
export function hopReaderFor(header: string): HopReader {
  if (header === "forwarded") return forwardedHop;
  return header === CLOUDFRONT ? listHop(addressBeforePort) : listHop(canonicalAddress);
}

/** What a proxy would write in the header for this client. */
export function headerValueFor(header: string, address: string): string {
  if (header === "forwarded") return `for=${address}`;
  return header === CLOUDFRONT ? `${address}:0` : address;
}

/** Whether proxies add to this header by convention. They pass any other on as the client sent it, unless told. */
export function isAppendedTo(header: string): boolean {
  return /^(x-forwarded-for|forwarded)$/i.test(header);
}

/** AWS always adds the port, and puts no brackets round an IPv6 address. */
export function addressBeforePort(text: string): string | undefined {
  return canonicalAddress(text.replace(/:\d+\s*$/, ""));
}

function listHop(read: (entry: string) => string | undefined): HopReader {
  return (value, end) => {
    const tail = value.slice(Math.max(0, end - MAX_SPELLING - 1), end);
    const entry = tail.slice(tail.lastIndexOf(",") + 1);
    return { address: entry.length > MAX_SPELLING ? undefined : read(entry), rest: end - entry.length - 1 };
  };
}

/** Room for `for`, `by`, `proto` and the longest name of a host. */
const MAX_ELEMENT = 512;
/** A port may be obfuscated, as in 192.0.2.1:_a1. */
const FOR = /^\s*for="?([\w.:[\]%]+?)(?::_[\w.-]+)?"?$/i;
const MAX_PAIRS = 8;

/**
 * An element of RFC 7239. The libraries read from the left, where one open quote of the client's would hide every
 * proxy's element.
 */
function forwardedHop(value: string, end: number): Hop {
  const floor = Math.max(0, end - MAX_ELEMENT);
  const tail = value.slice(floor, end);
  let node: string | undefined;
  let rest = 0;
  let pairEnd = tail.trimEnd().length;
  for (let pairs = 0; pairs < MAX_PAIRS && pairEnd > 0; pairs++) {
    // Inside a quoted value a quote has a backslash before it, so only the opening one follows an equals sign.
    const from = tail[pairEnd - 1] === '"' ? tail.lastIndexOf('="', pairEnd - 3) : pairEnd - 1;
    let separator = from;
    while (separator >= 0 && tail[separator] !== ";" && tail[separator] !== ",") separator--;
    if (from === -1 || (separator === -1 && floor > 0)) break;
    if (pairEnd - separator <= MAX_SPELLING) node ??= FOR.exec(tail.slice(separator + 1, pairEnd))?.[1];
    if (tail[separator] !== ";") {
      rest = floor + separator;
      break;
    }
    pairEnd = separator;
  }
  return { address: canonicalAddress(node ?? ""), rest };
}
