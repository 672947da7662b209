export const MAX_PATTERN_SEGMENTS = 32;
export const REST = "**";
export const VERSION = "{version}";

const VERSION_NUMBER = /^v\d+(\.\d+)*$/;

export interface Pattern {
  /** Undefined matches any method. */
  readonly methods: readonly string[] | undefined;
  readonly path: string;
}

export function isVariable(segment: string): boolean {
  return /^\{\w+\}$/.test(segment);
}

export function segmentsOf(path: string): string[] {
  return path.slice(1).split("/");
}

/** The place of the first pattern for each method, with "" for any method. */
type Endings = Map<string, number>;

class Node {
  readonly literals = new Map<string, Node>();
  version: Node | undefined;
  variable: Node | undefined;
  readonly here: Endings = new Map();
  readonly rest: Endings = new Map();
}

/** Finds the first of a list of patterns that a path matches, in time that does not grow with the list. */
export class PathTree<T extends Pattern> {
  private readonly root = new Node();
  private readonly patterns: T[] = [];

  constructor(patterns: readonly T[] = []) {
    for (const pattern of patterns) this.add(pattern);
  }

  add(pattern: T): void {
    const segments = segmentsOf(pattern.path);
    const endsInRest = segments.at(-1) === REST;
    const node = (endsInRest ? segments.slice(0, -1) : segments).reduce(childFor, this.root);
    const endings = endsInRest ? node.rest : node.here;
    for (const method of pattern.methods ?? [""]) {
      if (!endings.has(method)) endings.set(method, this.patterns.length);
    }
    this.patterns.push(pattern);
  }

  first(method: string, segments: readonly string[]): T | undefined {
    const place = this.placeOf(method, segments);
    return place === NONE ? undefined : this.patterns[place];
  }

  /** Where in the list the first match is. With no match, it is past the end. */
  placeOf(method: string, segments: readonly string[]): number {
    return search(this.root, method, segments, 0);
  }
}

const NONE = 2 ** 30 - 1;

function childFor(node: Node, segment: string): Node {
  if (segment === VERSION) {
    node.version ??= new Node();
    return node.version;
  }
  if (isVariable(segment)) {
    node.variable ??= new Node();
    return node.variable;
  }
  const child = node.literals.get(segment) ?? new Node();
  node.literals.set(segment, child);
  return child;
}

function search(node: Node | undefined, method: string, segments: readonly string[], depth: number): number {
  if (node === undefined) return NONE;
  const segment = segments[depth];
  const byRest = placeFor(node.rest, method);
  if (segment === undefined) return Math.min(byRest, placeFor(node.here, method));
  return Math.min(
    byRest,
    search(node.literals.get(segment), method, segments, depth + 1),
    search(node.version && VERSION_NUMBER.test(segment) ? node.version : undefined, method, segments, depth + 1),
    search(node.variable, method, segments, depth + 1),
  );
}

function placeFor(endings: Endings, method: string): number {
  return endings.size === 0 ? NONE : Math.min(endings.get(method) ?? NONE, endings.get("") ?? NONE);
}

/** The segments of a path that `pattern` matched, by the names of its variables. */
export function variablesOf(pattern: Pattern, segments: readonly string[]): Record<string, string> {
  const entries = segmentsOf(pattern.path).map((name, at) => [name, segments[at] ?? ""] as const);
  return Object.fromEntries(
    entries.filter(([name]) => isVariable(name)).map(([name, value]) => [name.slice(1, -1), value]),
  );
}
