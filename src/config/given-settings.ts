// Collects settings from a file and from the environment, each with where it was given. Values are not judged here.

import { isMapping } from "../base/json.js";
import { InputError, type Problem, suggestion } from "../base/problems.js";
import type { ReadText } from "../base/text-file.js";
import {
  asFamilySetting,
  canonicalName,
  FAMILIES,
  isSettingName,
  SCOPES,
  SECRETS,
  SETTING_NAMES,
  settingsOfMember,
  settingsSchema,
} from "./schema.js";
import type { YamlFile, YamlPath } from "./yaml-file.js";

export interface Given {
  readonly value: unknown;
  readonly where: string;
}

/** By dotted name. */
export type GivenSettings = Map<string, Given>;

export type Environment = Readonly<Record<string, string | undefined>>;

const VARIABLE_PREFIX = "LIMITER_";
/** What Kubernetes adds to every pod for a Service whose name starts with "limiter". */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)\w*)?)$/;
/** Deeper than any setting, and so an end to an alias that holds itself. */
const MAX_DEPTH = 6;

/** Names may be nested, dotted or both, in any letter case. */
export function givenInFile(file: YamlFile, problems: Problem[]): GivenSettings {
  const given: GivenSettings = new Map();
  const collect = (mapping: Record<string, unknown>, parents: YamlPath): void => {
    for (const [key, value] of Object.entries(mapping)) {
      const path = [...parents, key];
      const name = canonicalName(path.join("."));
      const known = isSettingName(name) || FAMILIES.some((family) => asFamilySetting(name, family));
      const earlier = given.get(name);
      if (!known && isMapping(value) && path.length < MAX_DEPTH) {
        collect(value, path);
        continue;
      }
      const where = file.where(path);
      const fault = earlier ? `${name} is already set at ${earlier.where}` : faultIn(name, value, known);
      if (fault !== undefined) problems.push({ where, message: fault });
      else if (known && value !== null) given.set(name, { value, where });
    }
  };
  if (isMapping(file.content)) collect(file.content, []);
  else if (file.content !== null) {
    problems.push({
      where: file.where([]),
      message: "settings are written `name: value`, one to a line; `config import` converts OBP's props",
    });
  }
  return given;
}

export function givenInEnvironment(environment: Environment, read: ReadText, problems: Problem[]): GivenSettings {
  const given: GivenSettings = new Map();
  for (const [variable, value] of Object.entries(environment)) {
    if (!variable.startsWith(VARIABLE_PREFIX) || !value || SERVICE_LINK.test(variable)) continue;
    const secret = SECRETS.find((name) => variable === `${variableFor(name)}_FILE`);
    const name = secret ?? nameInVariable(variable);
    if (name === undefined) {
      problems.push({
        where: variable,
        message: `no such setting${suggestion(variable, SETTING_NAMES.map(variableFor))}`,
      });
    } else if (given.has(name)) {
      problems.push({ where: variable, message: `${name} is already set by ${given.get(name)?.where}` });
    } else {
      try {
        given.set(name, { value: secret ? read(value).replace(/[\r\n]+$/, "") : value, where: variable });
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        problems.push({ where: variable, message: error.message });
      }
    }
  }
  return given;
}

export function variableFor(name: string): string {
  return VARIABLE_PREFIX + name.toUpperCase().replaceAll(".", "_");
}

function nameInVariable(variable: string): string | undefined {
  const inFamilies = FAMILIES.flatMap(({ prefix, schema }) => {
    const rest = variable.slice(variableFor(prefix).length).toLowerCase();
    return Object.keys(schema.shape).map((setting) => `${prefix}${rest.slice(0, -setting.length - 1)}.${setting}`);
  });
  return [...SETTING_NAMES, ...inFamilies].find((name) => variableFor(name) === variable);
}

function faultIn(name: string, value: unknown, known: boolean): string | undefined {
  if (!known) return value === null && isSection(name) ? undefined : unknown(name);
  if (typeof value === "string" && /^\$\{\w+\}$/.test(value))
    return `variables are not expanded; set ${variableFor(name)} instead`;
  // Perhaps a template's variable was not set, and the default could be the opposite of what was meant.
  const byDefault = value === null && isSettingName(name) ? settingsSchema.shape[name].parse(undefined) : undefined;
  return byDefault === undefined || Array.isArray(byDefault)
    ? undefined
    : `${name} has no value; give one, or remove the line`;
}

/** A heading whose settings have all been commented out. */
function isSection(name: string): boolean {
  return namesNear(name).some((other) => other.startsWith(`${name}.`));
}

function unknown(name: string): string {
  // `password:hunter2`, with no space, is one name to YAML.
  const [shown = ""] = /^[\w.-]*/.exec(name) ?? [];
  if (shown !== name) return `settings are written \`name: value\`, with a colon and a space after ${shown}`;
  if (name === "routes") return "routes go in a file of their own, which routes_file names";
  return `${name} is not a setting${suggestion(name, namesNear(name))}`;
}

function namesNear(name: string): string[] {
  const inFamilies = FAMILIES.flatMap((family) => {
    const member = name.startsWith(family.prefix) ? name.slice(family.prefix.length).split(".")[0] : undefined;
    return settingsOfMember(family, member ?? (family === SCOPES ? "signup" : "payments"));
  });
  return [...SETTING_NAMES, ...inFamilies];
}
