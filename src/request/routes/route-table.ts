import { parseRange } from "../../base/address-ranges.js";
import type { Route } from "../../policy/call.js";
import { meetsQuota } from "../../policy/call.js";
import { PathTree, type Pattern, segmentsOf, variablesOf } from "./path-tree.js";
import {
  beforeSessionId,
  isPlain,
  percentDecode,
  servedSegments,
  tidiedReadings,
  withoutQuery,
  withoutSuffix,
} from "./spellings.js";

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

/** One way in which a server might read a request. */
interface Reading {
  readonly method: string;
  readonly segments: readonly string[];
  readonly route: TableRoute | undefined;
}

/** Envoy lets such a method through over HTTP/2, and OBP v6 ignores its case. */
const LOWER_CASE = /[a-z]/;

const CONSUMER_CALL: Match = { route: {}, channel: undefined };

/** Giving a route a group or a cost takes nothing away that a built-in route gives it. */
export function keepsBuiltIn({ group, cost }: TableRoute): boolean {
  return group !== undefined || cost !== undefined;
}

export class RouteTable {
  private readonly tree: PathTree<TableRoute>;
  private readonly builtin: PathTree<TableRoute>;
  /** By the user's route, and then by the built-in one. */
  private readonly combined = new Map<TableRoute, Map<TableRoute, TableRoute>>();

  constructor(readonly routes: readonly TableRoute[]) {
    this.tree = new PathTree(routes);
    this.builtin = new PathTree(routes.filter((route) => !isUsers(route)));
  }

  match(method: string, target: string): Match {
    const path = withoutQuery(target);
    if (!isPlain(path) || LOWER_CASE.test(method)) return this.matchOdd(method, path);
    const segments = segmentsOf(path);
    return matchOf(this.find(method, segments), segments);
  }

  private find(method: string, segments: readonly string[]): TableRoute | undefined {
    const own = this.tree.first(method, segments);
    const builtin = own && keepsBuiltIn(own) ? this.builtin.first(method, segments) : undefined;
    if (own === undefined || builtin === undefined) return own;
    // A preflight is in no group unless the route asks for it.
    if (method === "OPTIONS" && own.methods === undefined) return builtin;
    const byBuiltin = this.combined.get(own) ?? new Map<TableRoute, TableRoute>();
    const route = byBuiltin.get(builtin) ?? combine(own, builtin);
    this.combined.set(own, byBuiltin.set(builtin, route));
    return route;
  }

  /** An odd spelling never escapes a scope, a group or a cost, and never earns an exemption. */
  private matchOdd(method: string, path: string): Match {
    const served = this.read(method, servedSegments(path));
    if (served.route?.managesPenalties && isPlainUpToRange(path)) return matchOf(served.route, served.segments);
    const cut = beforeSessionId(path);
    const forgiving = (cut === path ? [path] : [cut, path]).flatMap((one) => this.readForgivingly(method, one));
    const readings = [served, ...forgiving, this.read(method, segmentsOf(path))];
    // The earliest in the table, or a catch-all group would take the call from a narrower one.
    const place = ({ method, segments }: Reading): number => this.tree.placeOf(method, segments);
    const [priced] = readings.filter(({ route }) => route && keepsBuiltIn(route)).sort((a, b) => place(a) - place(b));
    const chosen = readings.find(({ route }) => route?.scope || route?.login) ?? (served.route ? served : priced);
    if (chosen?.route === undefined) return CONSUMER_CALL;
    const { group, cost } = priced?.route ?? {};
    const { route, segments } = chosen;
    const undisputed = readings.every((reading) => reading.route === route);
    const doubtful = chosen !== served;
    // A path that OBP will not route to a channel must not mark or unmark one.
    return matchOf(
      undisputed ? route : { ...route, exempt: false, managesPenalties: false, doubtful, group, cost },
      doubtful ? [] : segments,
    );
  }

  private read(method: string, segments: readonly string[]): Reading {
    return { method, segments, route: this.find(method, segments) };
  }

  private readForgivingly(method: string, path: string): Reading[] {
    const tidied = tidiedReadings(path).map((segments) => this.read(method.toUpperCase(), segments));
    return [...tidied, ...tidied.slice(0, 1).flatMap((reading) => this.readWithoutSuffix(reading) ?? [])];
  }

  /** Undefined unless it meets other limits. A route that names the suffix, as in openapi.yaml, keeps its calls. */
  private readWithoutSuffix({ method, segments, route }: Reading): Reading | undefined {
    const shorter = withoutSuffix(segments);
    if (shorter === undefined || route?.path.endsWith(`/${segments.at(-1)}`)) return undefined;
    const reading = this.read(method, shorter);
    return reading.route && describeRoute(reading.route) !== describeRoute(route ?? {}) ? reading : undefined;
  }
}

/** A range's slash and an IPv6 address's colons are escaped in the path that lifts its penalty. */
function isPlainUpToRange(path: string): boolean {
  const last = path.lastIndexOf("/");
  return isPlain(path.slice(0, last)) && parseRange(percentDecode(path.slice(last + 1))) !== undefined;
}

function combine(own: TableRoute, builtin: TableRoute): TableRoute {
  const { scope, login } = own.scope || own.login ? own : builtin;
  const { exempt = builtin.exempt, deletesChannel = builtin.deletesChannel } = own;
  // The channel's name is found by the pattern.
  const path = builtin.path.includes("{channel}") ? builtin.path : own.path;
  return { ...own, path, scope, login, exempt, deletesChannel };
}

function matchOf(route: TableRoute | undefined, segments: readonly string[]): Match {
  if (route === undefined) return CONSUMER_CALL;
  return { route, channel: route.path.includes("{channel}") ? variablesOf(route, segments).channel : undefined };
}

/** The limiters that a route's calls pass, in words. */
export function describeRoute(route: Route): string {
  const { scope, login, group, cost, managesPenalties } = route;
  const limiters = [
    scope && `self_service ${scope}`,
    login && `auth ${login}`,
    meetsQuota(route) && "quota",
    group && `group ${group}`,
    cost && `cost ${cost}`,
  ].filter(Boolean);
  return limiters.join(", ") || (managesPenalties ? "nothing" : "penalties only");
}

export function routeText(route: TableRoute): string {
  return `${route.methods?.join(",") ?? "any"} ${route.path}: ${describeRoute(route)}`;
}
