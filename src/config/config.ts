import { dirname, isAbsolute, join } from "node:path";
import type { z } from "zod";
import { packageFile } from "../base/package.js";
import { InputError, type Problem, suggestion } from "../base/problems.js";
import { type ReadText, readText } from "../base/text-file.js";
import { hiddenRoutes } from "../request/routes/hidden-routes.js";
import { BUILTIN, isUsers, PENALTY_ENDPOINTS, routeText, type TableRoute } from "../request/routes/route-table.js";
import { underPathZero } from "../request/routes/spellings.js";
import { contradictions } from "./contradictions.js";
import { type Environment, type Given, givenInEnvironment, givenInFile } from "./given-settings.js";
import { readRoutesFile } from "./routes-file.js";
import type { Family, GroupSettings } from "./schema.js";
import { asFamilySetting, GROUPS, SCOPES, type ScopeSettings, type Settings, settingsSchema } from "./schema.js";
import { YamlFile } from "./yaml-file.js";

export interface ConfigSource {
  readonly file: string | undefined;
  readonly environment: Environment;
}

export interface Config {
  readonly settings: Settings;
  /** Every scope that a route uses, with its own settings. */
  readonly scopes: ReadonlyMap<string, ScopeSettings>;
  /** Every group that a route uses, with its own settings. */
  readonly groups: ReadonlyMap<string, GroupSettings>;
  /** In the order of matching. */
  readonly routes: readonly TableRoute[];
  /** What was set, as it was written. It holds secrets. */
  readonly given: ReadonlyMap<string, Given>;
  /** The settings in the file that the environment overrides. */
  readonly overridden: readonly string[];
}

const BUILTIN_ROUTES = packageFile("src/request/routes/builtin.yaml");

/** Throws an InputError with every problem in the settings and the routes. */
export function loadConfig({ file, environment }: ConfigSource, read: ReadText = readText): Config {
  const problems: Problem[] = [];
  const inFile = file === undefined ? new Map<string, Given>() : givenInFile(new YamlFile(file, read(file)), problems);
  const inEnvironment = givenInEnvironment(environment, read, problems);
  const given = new Map([...besideFile(inFile, file), ...inEnvironment]);
  const settings = parse(settingsSchema, "", given, problems);
  if (settings !== undefined) problems.push(...contradictions(settings, given));

  const named = given.get("routes_file")?.value;
  const problemsBefore = problems.length;
  const routes = loadRoutes(
    typeof named === "string" ? named.trim() : undefined,
    settings?.apiPathZero ?? "obp",
    read,
    problems,
  );
  const routesAreWhole = problems.length === problemsBefore;
  const scopes = parseFamily(SCOPES, routes, given, problems, routesAreWhole);
  const groups = parseFamily(GROUPS, routes, given, problems, routesAreWhole);
  problems.push(...hiddenByEarlier(routes));

  if (settings === undefined || problems.length > 0) {
    throw new InputError(problems.sort((a, b) => a.where.localeCompare(b.where, "en", { numeric: true })));
  }
  return {
    settings,
    scopes,
    groups,
    routes,
    given,
    overridden: [...inEnvironment.keys()].filter((name) => inFile.has(name)),
  };
}

/** A path in the settings file is relative to that file. */
function besideFile(given: ReadonlyMap<string, Given>, file = "."): [string, Given][] {
  return Array.from(given, ([name, { value, where }]) => {
    const path = name.endsWith("_file") && typeof value === "string" ? value.trim() : "";
    return [name, { value: path === "" || isAbsolute(path) ? value : join(dirname(file), path), where }];
  });
}

function parse<Schema extends z.ZodObject>(
  schema: Schema,
  prefix: string,
  given: ReadonlyMap<string, Given>,
  problems: Problem[],
): z.output<Schema> | undefined {
  const values = Object.keys(schema.shape).map((name) => [name, given.get(prefix + name)?.value]);
  const { data, error } = schema.safeParse(Object.fromEntries(values));
  for (const { path, message } of error?.issues ?? []) {
    const name = prefix + String(path[0]);
    problems.push({ where: given.get(name)?.where ?? name, message: `${name} ${message}` });
  }
  return data;
}

function loadRoutes(file: string | undefined, pathZero: string, read: ReadText, problems: Problem[]): TableRoute[] {
  const moved = (route: TableRoute): TableRoute => ({ ...route, path: underPathZero(route.path, pathZero) });
  const builtin = readRoutesFile(new YamlFile(BUILTIN, readText(BUILTIN_ROUTES)), problems).routes;
  try {
    const own = file ? readRoutesFile(new YamlFile(file, read(file)), problems) : { routes: [], builtin: true };
    return [...PENALTY_ENDPOINTS.map(moved), ...own.routes, ...(own.builtin ? builtin.map(moved) : [])];
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    problems.push(...error.problems);
    return [];
  }
}

/** `routesAreWhole`: a route that could not be read may be the one that uses a scope or a group. */
function parseFamily<Schema extends z.ZodObject>(
  family: Family<Schema>,
  routes: readonly TableRoute[],
  given: ReadonlyMap<string, Given>,
  problems: Problem[],
  routesAreWhole: boolean,
): Map<string, Partial<z.output<Schema>>> {
  const { kind, prefix, schema } = family;
  const used = new Set(routes.flatMap((route) => route[kind] ?? []));
  const named = new Set(used);
  for (const [name, { where }] of given) {
    const member = asFamilySetting(name, family)?.member;
    if (member === undefined || used.has(member)) continue;
    named.add(member);
    if (routesAreWhole)
      problems.push({ where, message: `no route uses the ${kind} ${member}${suggestion(member, [...used])}` });
  }
  return new Map([...named].map((member) => [member, parse(schema, `${prefix}${member}.`, given, problems) ?? {}]));
}

/** A built-in route is overridden by naming its very path. A wider route must not take its limiter away by accident. */
function hiddenByEarlier(routes: readonly TableRoute[]): Problem[] {
  return hiddenRoutes(routes).flatMap(({ route, by }) => {
    if (isUsers(route)) {
      return {
        where: route.source,
        message: `this route can never match: ${by.path} (${by.source}) comes first and takes all its calls`,
      };
    }
    const isWider = hiddenRoutes([{ ...route, methods: undefined }, by]).length === 0;
    if (!isWider || !(route.scope || route.login) || by.scope || by.login) return [];
    return {
      where: by.source,
      message: `this route hides the built-in ${routeText(route)}; narrow it, or list that path before it`,
    };
  });
}
