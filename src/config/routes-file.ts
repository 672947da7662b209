import { z } from "zod";
import { isMapping } from "../base/json.js";
import { type Problem, suggestion } from "../base/problems.js";
import { LOGINS } from "../policy/call.js";
import { isVariable, MAX_PATTERN_SEGMENTS, REST, segmentsOf } from "../request/routes/path-tree.js";
import type { TableRoute } from "../request/routes/route-table.js";
import type { Value } from "./values.js";
import { flag, listOf, oneOf, readAs, text, wholeNumber } from "./values.js";
import type { YamlFile, YamlPath } from "./yaml-file.js";

const METHODS = ["get", "head", "post", "put", "patch", "delete", "options", "trace", "connect"];

const MAX_COST = 1_000_000;

function nameOf(kind: string): Value<string> {
  return readAs(`a ${kind}'s name, of letters, digits and _`, (input) => {
    const name = input.trim().toLowerCase();
    return /^[a-z]\w{0,63}$/.test(name) && name !== "per_ip" ? name : undefined;
  });
}

const path = text.superRefine((pattern, context) => {
  const fault = faultInPattern(pattern);
  if (fault !== undefined) context.addIssue(fault);
});

const routeSchema = z.object({
  method: listOf(oneOf(METHODS))
    .refine((methods) => methods.length > 0, "must name a method, or be left out for any")
    .optional(),
  path,
  self_service: nameOf("scope").optional(),
  auth: oneOf(LOGINS).optional(),
  exempt: flag.optional(),
  group: nameOf("group").optional(),
  cost: wholeNumber(1, MAX_COST).optional(),
  deletes_channel: flag.optional(),
});

const fileSchema = z.object({
  builtin: flag.default(true),
  routes: z.array(z.unknown(), "must be a list, each route starting with a dash").default([]),
});

export interface RoutesFile {
  readonly routes: readonly TableRoute[];
  /** Whether the built-in routes follow these. */
  readonly builtin: boolean;
}

export function readRoutesFile(file: YamlFile, problems: Problem[]): RoutesFile {
  if (file.content === null) {
    problems.push({ where: file.name, message: "the file has nothing in it; for no routes, write `routes: []`" });
    return { routes: [], builtin: true };
  }
  const top = readMapping(file, [], file.content, fileSchema, problems);
  const routes = (top?.routes ?? []).flatMap((item, index): TableRoute[] => {
    const at = [keyAsTyped(file.content, "routes"), index];
    const route = readMapping(file, at, item, routeSchema, problems);
    if (route === undefined) return [];
    const source = file.where(at);
    const fault = faultInRoute(route);
    if (fault !== undefined) problems.push({ where: source, message: fault });
    return [
      {
        methods: route.method?.map((method) => method.toUpperCase()),
        path: route.path,
        scope: route.self_service,
        login: route.auth,
        exempt: route.exempt,
        group: route.group,
        cost: route.cost,
        deletesChannel: route.deletes_channel,
        source,
      },
    ];
  });
  return { routes, builtin: top?.builtin ?? true };
}

/** Keys may be in any letter case. */
function readMapping<Schema extends z.ZodObject>(
  file: YamlFile,
  at: YamlPath,
  value: unknown,
  schema: Schema,
  problems: Problem[],
): z.output<Schema> | undefined {
  const names = Object.keys(schema.shape);
  if (!isMapping(value)) {
    problems.push({ where: file.where(at), message: `expected \`name: value\` pairs here, of ${names.join(", ")}` });
    return undefined;
  }
  const before = problems.length;
  const fields = new Map<string, unknown>();
  for (const [key, field] of Object.entries(value)) {
    const name = key.toLowerCase();
    const where = file.where([...at, key]);
    if (!names.includes(name)) problems.push({ where, message: `${key} is not known here${suggestion(name, names)}` });
    else if (fields.has(name)) problems.push({ where, message: `${name} is given twice` });
    // An empty `routes:` is a list that has been commented out. Any other empty field is a slip.
    else fields.set(name, name === "routes" ? (field ?? []) : field);
  }
  const { data, error } = schema.safeParse(Object.fromEntries(fields));
  for (const { path, message } of error?.issues ?? []) {
    const name = String(path[0]);
    problems.push({ where: file.where([...at, keyAsTyped(value, name)]), message: `${name} ${message}` });
  }
  return problems.length === before ? data : undefined;
}

function keyAsTyped(mapping: unknown, name: string): string {
  return Object.keys(mapping ?? {}).find((key) => key.toLowerCase() === name) ?? name;
}

function faultInPattern(pattern: string): string | undefined {
  if (!pattern.startsWith("/")) return "must start with /";
  if (/[?#]/.test(pattern)) return "cannot have a query: routes match the path alone";
  if (/[%;\\\s\p{Cc}]/u.test(pattern)) return "cannot have %, ;, \\ or a space: use {name} for such a segment";
  const segments = segmentsOf(pattern);
  if (segments.length > MAX_PATTERN_SEGMENTS) return `can have at most ${MAX_PATTERN_SEGMENTS} segments`;
  if (pattern !== "/" && segments.some((segment) => /^\.{0,2}$/.test(segment))) {
    return "cannot have a doubled or trailing slash, or a . or .. segment: those spellings match without it";
  }
  const literals = (segments.at(-1) === REST ? segments.slice(0, -1) : segments).filter(
    (segment) => !isVariable(segment),
  );
  const odd = literals.find((segment) => /[{}*<>]|^:|^[A-Z_]+_(ID|CODE|NAME)$/.test(segment));
  return odd && `cannot have the segment ${odd}: write {name} for one whole segment, or a final ** for the rest`;
}

function faultInRoute(route: z.output<typeof routeSchema>): string | undefined {
  if (route.auth && route.self_service) return "a login is counted once, so a route has auth or self_service, not both";
  if (route.deletes_channel && !route.path.includes("{channel}")) return "deletes_channel needs {channel} in the path";
  return undefined;
}
