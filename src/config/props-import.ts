// Turns OBP's props into settings with the same effect.
import { Pair, parseLines } from "dot-properties";
import { stringify } from "yaml";
import { InputError, type Problem } from "../base/problems.js";
import { type Config, loadConfig } from "./config.js";
import { asScopeSetting, isSettingName, SCOPE_PREFIX, scopeSchema, settingsSchema } from "./schema.js";
import { flag, type Value } from "./values.js";

/** The props that are settings too. None of them is a secret. */
const CARRIED =
  /^(use_consumer_limits|rate_limiting_per_\w+|user_consumer_limit_anonymous_access|messaging\.channel\.ttl\.seconds|(self_service|auth)\.rate_limit\..+|trust\.proxy\..+)$/;
/** These are not settings, but the advice depends on them. */
const CONSULTED = ["apiPathZero", "rate_limiting.exclude_endpoints"];

/** Where OBP's default is not ours. */
const OBP_DEFAULTS: Readonly<Record<string, string>> = {
  "auth.rate_limit.enabled": "false",
  "auth.rate_limit.mode": "shadow",
  "trust.proxy.enabled": "false",
};

export interface Prop {
  readonly value: string;
  readonly where: string;
}

export interface ImportedProps {
  readonly yaml: string;
  readonly config: Config;
  /** The props that bear on limiting. */
  readonly props: ReadonlyMap<string, Prop>;
  /** What was changed or left out on the way, and why. */
  readonly remarks: readonly string[];
}

export function isObpProp(name: string): boolean {
  return CARRIED.test(name);
}

export function importProps(file: string, text: string): ImportedProps {
  const props = relevantProps(file, text);
  const scopes = loadConfig({ file: undefined, environment: {} }).scopes;
  const settings = new Map<string, unknown>();
  const remarks =
    props.size > 0 ? [] : [`${file} has no prop that bears on rate limiting, so these are OBP's defaults.`];
  const problems: Problem[] = [];

  for (const [name, { value, where }] of props) {
    if (CONSULTED.includes(name)) continue;
    const kind = kindOf(name, scopes);
    if (kind === undefined) {
      remarks.push(`${where}: ${name} is left out: it is not a prop, or a scope, that the limiter knows.`);
      continue;
    }
    const meant = asObpMeansIt(name, value);
    if (meant.remark) remarks.push(`${where}: ${name}=${value} became ${meant.value}: ${meant.remark}.`);
    const { data, error } = kind.safeParse(meant.value);
    if (error) problems.push({ where, message: `${name} ${error.issues[0]?.message}` });
    settings.set(name, Array.isArray(data) ? meant.value.split(",").flatMap((peer) => peer.trim() || []) : data);
  }
  if (problems.length > 0) throw new InputError(problems);

  for (const [name, value] of Object.entries(OBP_DEFAULTS)) {
    if (!settings.has(name)) settings.set(name, flag.safeParse(value).data ?? value);
  }
  if (settings.get("trust.proxy.enabled") && !settings.has("trust.proxy.header"))
    settings.set("trust.proxy.header", "X-Real-IP");
  // In OBP this scope does not follow the generic mode.
  if (settings.get(`${SCOPE_PREFIX}mode`) === "enforce" && !settings.has(`${SCOPE_PREFIX}documentation.mode`)) {
    settings.set(`${SCOPE_PREFIX}documentation.mode`, "shadow");
  }

  const yaml = stringify(Object.fromEntries([...settings].sort(([a], [b]) => a.localeCompare(b, "en"))));
  return { yaml, config: loadConfig({ file, environment: {} }, () => yaml), props, remarks };
}

/** The last of a repeated prop wins, as in Java. */
function relevantProps(file: string, text: string): Map<string, Prop> {
  const props = new Map<string, Prop>();
  let line = 1;
  let counted = 0;
  for (const node of parseLines(text, true)) {
    if (!(node instanceof Pair) || !(CARRIED.test(node.key) || CONSULTED.includes(node.key))) continue;
    line += text.slice(counted, node.range[0]).match(/\r\n?|\n/g)?.length ?? 0;
    counted = node.range[0];
    if (node.value.trim() === "") props.delete(node.key);
    else props.set(node.key, { value: node.value.trim(), where: `${file}:${line}` });
  }
  return props;
}

function kindOf(name: string, scopes: Config["scopes"]): Value<unknown> | undefined {
  if (isSettingName(name)) return settingsSchema.shape[name];
  const { scope = "", setting = "" } = asScopeSetting(name) ?? {};
  return scopes.has(scope) ? Reflect.get(scopeSchema.shape, setting) : undefined;
}

function asObpMeansIt(name: string, value: string): { value: string; remark?: string } {
  if (name.startsWith("auth.rate_limit.per_") && /^0+$/.test(value)) {
    return { value: "-1", remark: "0 switches this window off in OBP, and would block here" };
  }
  if (/per_|anonymous/.test(name) && Number(value) < -1)
    return { value: "-1", remark: "any negative limit is none in OBP" };
  if (name.endsWith(".mode") && !/^(enforce|shadow)$/i.test(value)) {
    return { value: "shadow", remark: "OBP takes any mode but enforce as shadow" };
  }
  return { value };
}
