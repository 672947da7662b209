// The ways in which one path can be read.
import { segmentsOf } from "./path-tree.js";

/** Without the query. Both are well above real use, and keep the reading of any path cheap. */
export const MAX_PATH_BYTES = 4096;
export const MAX_PATH_SEGMENTS = 64;

const PERCENT = "%".charCodeAt(0);
const HEX_DIGITS = Int8Array.from({ length: 256 }, (_, byte) =>
  "0123456789abcdef".indexOf(String.fromCharCode(byte).toLowerCase()),
);

const ODD = /[%;\\#]|\/\/|\/\.\.?(\/|$)|.\/$|^[^/]|\.[^./]+$/;
const TOO_MANY_SEGMENTS = new RegExp(String.raw`^(?:[^/\\]*[/\\]){${MAX_PATH_SEGMENTS + 1}}`);

export function withoutQuery(target: string): string {
  const query = target.indexOf("?");
  return query === -1 ? target : target.slice(0, query);
}

export function isOverlong(target: string): boolean {
  // Too short to hold too many segments.
  if (target.length <= MAX_PATH_SEGMENTS) return false;
  const path = withoutQuery(target);
  return path.length > MAX_PATH_BYTES || TOO_MANY_SEGMENTS.test(path);
}

/** Leaves a malformed escape as it is. Node's own throws for one, which costs more than a whole decision. */
export function percentDecode(text: string): string {
  if (!text.includes("%")) return text;
  const bytes = Buffer.from(text);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    const high = byte === PERCENT && at + 2 < bytes.length ? (HEX_DIGITS[bytes[at + 1] as number] as number) : -1;
    const low = high < 0 ? -1 : (HEX_DIGITS[bytes[at + 2] as number] as number);
    bytes[length++] = low < 0 ? byte : high * 16 + low;
    if (low >= 0) at += 2;
  }
  return bytes.toString("utf8", 0, length);
}

/** A plain path reads the same to everyone. */
export function isPlain(path: string): boolean {
  return !ODD.test(path);
}

/** As OBP's router reads it: each segment decoded once, and nothing else. */
export function servedSegments(path: string): string[] {
  return segmentsOf(path).map((segment) => percentDecode(segment));
}

/** As a forgiving proxy between us and OBP might read it: with an escaped slash kept in its segment, or not. */
export function tidiedReadings(path: string): string[][] {
  const [beforeFragment = ""] = path.split("#", 1);
  const pieces = beforeFragment.split(/[/\\]/).map((piece) => percentDecode(piece));
  return [tidied(pieces), tidied(pieces.join("/").split(/[/\\]/))];
}

/** OBP v6 ignores all that follows a servlet's session id, later segments included. */
export function beforeSessionId(path: string): string {
  return path.split(";jsessionid", 1)[0] ?? "";
}

/** As OBP v6 reads it, whose router takes a suffix such as .json or .c++ off the last segment. Undefined if there is none. */
export function withoutSuffix(segments: readonly string[]): string[] | undefined {
  const [, name] = /^([^.]+)\.[^.]+$/.exec(segments.at(-1) ?? "") ?? [];
  return name === undefined ? undefined : segments.with(-1, name);
}

function tidied(pieces: readonly string[]): string[] {
  const segments: string[] = [];
  for (const piece of pieces) {
    const segment = piece.includes(";") ? piece.slice(0, piece.indexOf(";")) : piece;
    if (segment === "..") segments.pop();
    else if (segment !== "." && segment !== "") segments.push(segment);
  }
  return segments;
}

/** OBP's `apiPathZero` replaces the first segment of its own paths. */
export function underPathZero(path: string, pathZero: string): string {
  return path.startsWith("/obp/") ? `/${pathZero}${path.slice("/obp".length)}` : path;
}
