import { type AddressRange, parseRange, rangeText, rangeToPenalise } from "../base/address-ranges.js";

/** Loose, so that a misspelt address is reported and not taken for a note. */
const LIKE_ADDRESS = /^(\d+(\.\w+){3}|\[?[\da-f:]*::|([\da-f]{1,4}:){5})/i;
const HOLDS_ADDRESS = /\d+(\.\d+){3}|[\da-f]::/i;
/** PeerGuardian's lists put a name first. */
const NAME_BEFORE_SPAN = /^.*:(?=\d+(\.\d+){3}-\d+(\.\d+){3}$)/;
/** As DShield and eMule write them. Any other leading zero could mean octal, and is refused. */
const PADDED = /\b\d{3}(\.\d{3}){3}\b/g;

const FIRST_COLUMN = /(^|[^a-z])(start|first|begin)|^(ip.?from|from.?ip)$/i;
const LAST_COLUMN = /(^|[^a-z])(end|last)|^(ip.?to|to.?ip)$/i;
const PREFIX_COLUMN = /prefix|cidr|mask|subnet|bits|^len(gth)?$/i;

export interface UnreadRow {
  readonly text: string;
  readonly message: string;
  readonly mayBeHeading?: boolean;
}

/** The ranges that one row of a block list stands for. Its other cells are notes, unless `heading` says otherwise. */
export function rangesInRow(cells: readonly string[], heading: readonly string[]): string[] | UnreadRow {
  const texts = cells.map(tidied);
  const like = [...texts.keys()].filter((at) => LIKE_ADDRESS.test(texts[at] ?? ""));
  // A note may begin with an address too.
  const columns = like.filter((at) => at === like[0] || !/\s/.test(texts[at] ?? ""));
  if (columns.length === 2 && LAST_COLUMN.test(heading[columns[0] ?? 0] ?? "")) columns.reverse();
  const [first, second] = columns;
  if (first === undefined) {
    const text = cells.filter((cell) => cell !== "").join(" ");
    const mayBeHeading = !HOLDS_ADDRESS.test(text) && !/^[\d./]+$|^\{/.test(text);
    return { text, message: "this is not an IP address or a CIDR range", mayBeHeading };
  }

  let text = texts[first] ?? "";
  if (second !== undefined) {
    const span = `${text}-${texts[second]}`;
    const isHeaded = FIRST_COLUMN.test(heading[first] ?? "") && LAST_COLUMN.test(heading[second] ?? "");
    // DShield gives the first address, the last, and the length of the prefix.
    const netblock = parseRange(`${text}/${texts[second + 1]}`);
    const isNetblock = netblock !== undefined && String(rangesIn(span)) === rangeText(netblock);
    if (columns.length > 2 || !(isHeaded || isNetblock)) {
      const message = "this row has several addresses; keep one column of them, or write a range as FIRST-LAST";
      return { text: columns.map((at) => texts[at]).join(", "), message };
    }
    text = span;
  } else if (!text.includes("/")) {
    const prefix = texts.find((cell, at) => /^\/?\d+$/.test(cell) && PREFIX_COLUMN.test(heading[at] ?? ""));
    if (prefix !== undefined) text = `${text}/${prefix.replace("/", "")}`;
  }
  const ranges = rangesIn(text);
  return typeof ranges === "string" ? { text, message: ranges } : ranges;
}

function tidied(cell: string): string {
  return cell
    .replace(NAME_BEFORE_SPAN, "")
    .replace(PADDED, (address) => address.split(".").map(Number).join("."))
    .replace(/\s*[-–]\s*(?=[\da-f]*[.:])/i, "-")
    .replace(/\s*\/\s*(?=\d)/, "/");
}

/** An address, a CIDR range or FIRST-LAST, which words may follow. Or else what is wrong with it. */
function rangesIn(text: string): string[] | string {
  const [word = "", ...note] = text.split(/\s+/);
  const [from = "", to, ...more] = (HOLDS_ADDRESS.test(note.join(" ")) ? text : word).split("-");
  if (to === undefined) {
    const range = rangeToPenalise(from);
    return typeof range === "string" ? range : [rangeText(range)];
  }
  const [first, last] = [from, to].map((end) => (end.includes("/") ? undefined : parseRange(end)));
  if (first === undefined || last?.width !== first.width || more.length > 0)
    return "write a range as two whole addresses, FIRST-LAST";
  return last.bits < first.bits ? "this range ends before it starts" : Array.from(covering(first, last), rangeText);
}

/** The fewest CIDR ranges that hold exactly the addresses from `first` to `last`. */
function* covering({ width, bits: first }: AddressRange, { bits: last }: AddressRange): Generator<AddressRange> {
  for (let bits = first; bits <= last; ) {
    let [size, prefix]: [bigint, number] = [1n, width];
    while (bits % (size * 2n) === 0n && bits + size * 2n - 1n <= last) [size, prefix] = [size * 2n, prefix - 1];
    yield { width, bits, prefix };
    bits += size;
  }
}
