// The ways in which one path can be read.
import { segmentsOf } from "./path-tree.js";

/** Without the query. Reading a far longer path of escapes would hold up every other Check. */
export const MAX_PATH_BYTES = 4096;

const ODD = /[%;\\#]|\/\/|\/\.\.?(\/|$)|.\/$|^[^/]/;

export function withoutQuery(target: string): string {
  const query = target.indexOf("?");
  return query === -1 ? target : target.slice(0, query);
}

/** Leaves a malformed escape as it is. Node's own throws and catches for each, which a path can have thousands of. */
export function percentDecode(text: string): string {
  if (!text.includes("%")) return text;
  return text.replace(/(?:%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString());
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
