import { isVariable, MAX_PATTERN_SEGMENTS, PathTree, REST, segmentsOf, VERSION } from "./path-tree.js";
import type { TableRoute } from "./route-table.js";
import { isUsers, keepsBuiltIn } from "./route-table.js";

/** No pattern has these as a literal, so only a variable matches them. */
const ANY = "\0";
const ANY_VERSION = "v0.0.0.0.0.0.0.0.0";

/** The routes that can never match, each with an earlier one that takes its calls. */
export function hiddenRoutes(routes: readonly TableRoute[]): { route: TableRoute; by: TableRoute }[] {
  const earlier = new PathTree<TableRoute>();
  return routes.flatMap((route) => {
    const takers = (route.methods ?? [ANY]).flatMap((method) =>
      widestPaths(route.path).map((segments) => earlier.first(method, segments)),
    );
    earlier.add(route);
    const [by] = takers;
    if (by !== undefined && keepsBuiltIn(by) && !isUsers(route)) return [];
    return by !== undefined && takers.every((taker) => taker !== undefined) ? [{ route, by }] : [];
  });
}

/** Paths such that whatever matches them all matches everything that `pattern` does. */
function widestPaths(pattern: string): string[][] {
  const segments = segmentsOf(pattern).map((segment) => {
    if (segment === VERSION) return ANY_VERSION;
    return isVariable(segment) ? ANY : segment;
  });
  if (segments.at(-1) !== REST) return [segments];
  const tails = Array.from({ length: MAX_PATTERN_SEGMENTS + 2 }, (_, length) => Array<string>(length).fill(ANY));
  return tails.map((tail) => [...segments.slice(0, -1), ...tail]);
}
