import { parseRange } from "../../base/address-ranges.js";
import type { Route } from "../../policy/call.js";
import { meetsQuota } from "../../policy/call.js";
import { PathTree, type Pattern, segmentsOf, variablesOf } from "./path-tree.js";
import { isPlain, percentDecode, servedSegments, tidiedReadings, withoutQuery } from "./spellings.js";

export interface TableRoute extends Route, Pattern {
  /** The file and line that it comes from. */
  readonly source: string;
}

export interface Match {
  readonly route: Partial<TableRoute>;
  /** The segment under `{channel}`. */
  readonly channel: string | undefined;
}

/** First whatever the files say, so that an operator can always undo a penalty. */
export const PENALTY_ENDPOINTS: readonly TableRoute[] = [
  { methods: ["GET", "POST"], path: "/obp/{version}/management/ip-penalties" },
  { methods: ["DELETE"], path: "/obp/{version}/management/ip-penalties/{address}" },
].map((pattern) => ({ ...pattern, exempt: true, managesPenalties: true, source: "fixed" }));

export const BUILTIN = "builtin";

export function isUsers(route: TableRoute): boolean {
  return !route.managesPenalties && !route.source.startsWith(`${BUILTIN}:`);
}

const CONSUMER_CALL: Match = { route: {}, channel: undefined };

export class RouteTable {
  private readonly tree: PathTree<TableRoute>;

  constructor(readonly routes: readonly TableRoute[]) {
    this.tree = new PathTree(routes);
  }

  match(method: string, target: string): Match {
    const path = withoutQuery(target);
    if (!isPlain(path)) return this.matchOdd(method, path);
    const segments = segmentsOf(path);
    return matchOf(this.tree.first(method, segments), segments);
  }

  /** An odd spelling never escapes a scope, and never earns an exemption. */
  private matchOdd(method: string, path: string): Match {
    const readings = [servedSegments(path), ...tidiedReadings(path), segmentsOf(path)].map((segments) => ({
      segments,
      route: this.tree.first(method, segments),
    }));
    const [served] = readings;
    if (served?.route?.managesPenalties && isPlainUpToRange(path)) return matchOf(served.route, served.segments);
    const chosen = readings.find(({ route }) => route?.scope || route?.login) ?? readings[0];
    if (chosen?.route === undefined) return CONSUMER_CALL;
    const { route, segments } = chosen;
    const undisputed = readings.every((reading) => reading.route === route);
    const doubtful = chosen !== readings[0];
    // A path that OBP will not route to a channel must not mark or unmark one.
    return matchOf(
      undisputed ? route : { ...route, exempt: false, managesPenalties: false, doubtful },
      doubtful ? [] : segments,
    );
  }
}

/** A range's slash and an IPv6 address's colons are escaped in the path that lifts its penalty. */
function isPlainUpToRange(path: string): boolean {
  const last = path.lastIndexOf("/");
  return isPlain(path.slice(0, last)) && parseRange(percentDecode(path.slice(last + 1))) !== undefined;
}

function matchOf(route: TableRoute | undefined, segments: readonly string[]): Match {
  if (route === undefined) return CONSUMER_CALL;
  return { route, channel: route.path.includes("{channel}") ? variablesOf(route, segments).channel : undefined };
}

/** The limiters that a route's calls pass, in words. */
export function describeRoute(route: Route): string {
  const { scope, login, managesPenalties } = route;
  const limiters = [scope && `self_service ${scope}`, login && `auth ${login}`, meetsQuota(route) && "quota"].filter(
    Boolean,
  );
  return limiters.join(", ") || (managesPenalties ? "nothing" : "penalties only");
}

export function routeText(route: TableRoute): string {
  return `${route.methods?.join(",") ?? "any"} ${route.path}: ${describeRoute(route)}`;
}
