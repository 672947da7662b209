// Turns OBP's props into settings with the same effect.
import { stringify } from "yaml";
import { InputError, type Problem } from "../base/problems.js";
import type { ReadText } from "../base/text-file.js";
import { type Config, loadConfig } from "./config.js";
import { type Prop, readObpProps, type Wanted } from "./obp-props.js";
import type { Input } from "./obp-variables.js";
import { unguardedAddressHeader } from "./requirements.js";
import {
  asScopeSetting,
  isSettingName,
  SCOPE_PREFIX,
  SCOPES,
  SETTING_NAMES,
  scopeSchema,
  settingsOfMember,
  settingsSchema,
} from "./schema.js";
import { flag, type Value } from "./values.js";

/** The props that are settings too. None of them is a secret. */
const CARRIED =
  /^(use_consumer_limits|rate_limiting_per_\w+|user_consumer_limit_anonymous_access|messaging\.channel\.ttl\.seconds|(self_service|auth)\.rate_limit\..+|trust\.proxy\..+|oauth2\.jwk_set\.url|apiPathZero|berlin_group_v1_3_alias_path)$/;
/** These are not settings, but the advice depends on them. */
const CONSULTED = [
  "rate_limiting.exclude_endpoints",
  "require_scopes",
  "require_scopes_for_all_roles",
  "require_scopes_for_listed_roles",
];
/** A variable of one of these families is named even if we do not know it, since it may be misspelt. */
const OF_A_LIMITER = /^(RATE_LIMITING_PER|(SELF_SERVICE|AUTH)_RATE_LIMIT|TRUST_PROXY)_/;

/** Where OBP's default is not ours. */
const OBP_DEFAULTS: Readonly<Record<string, string>> = {
  "auth.rate_limit.enabled": "false",
  "auth.rate_limit.mode": "shadow",
  "trust.proxy.enabled": "false",
};

export interface ImportedProps {
  readonly yaml: string;
  readonly config: Config;
  /** The props that bear on limiting. */
  readonly props: ReadonlyMap<string, Prop>;
  /** What was changed or left out on the way, and why. */
  readonly remarks: readonly string[];
  /** Why the settings will not load as they are. */
  readonly unsettled: readonly string[];
}

export function isObpProp(name: string): boolean {
  return CARRIED.test(name);
}

export function importProps(inputs: readonly Input[], readFile: ReadText): ImportedProps {
  const scopes = loadConfig({ file: undefined, environment: {} }).scopes;
  const { props, remarks } = readObpProps(inputs, wantedProps(scopes), readFile);
  const settings = new Map<string, unknown>();
  const problems: Problem[] = [];

  for (const [name, { value, where }] of props) {
    if (CONSULTED.includes(name)) continue;
    const kind = kindOf(name, scopes);
    if (kind === undefined) {
      remarks.push(`${where}: ${name} is left out: it is not a prop, or a scope, that the limiter knows.`);
      continue;
    }
    const meant = asObpMeansIt(name, value);
    const before = name.endsWith(".url") ? name : `${name}=${value}`;
    if (meant.remark) remarks.push(`${where}: ${before} became ${meant.value || "empty"}: ${meant.remark}.`);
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

  const sorted = [...settings].sort(([a], [b]) => a.localeCompare(b, "en"));
  const yaml = stringify(Object.fromEntries([["mode", "shadow"], ...sorted]));
  const config = loadConfig({ file: "the imported settings", environment: {} }, () => yaml);
  if (!unguardedAddressHeader(config.settings)) return { yaml, config, props, remarks, unsettled: [] };

  // A placeholder that is no address, so that nothing starts with this hole in it.
  const header = config.settings["trust.proxy.header"];
  const why = `With no peers, any client could choose its address by sending ${header}.`;
  const fix = `List the proxies that overwrite ${header}, or remove the peers and use X-Forwarded-For.`;
  const withoutPeers = yaml.replace(/^trust\.proxy\.peers: \[\]\n/m, "");
  return {
    yaml: `${withoutPeers}# ${why}\n# ${fix}\ntrust.proxy.peers: [<the proxies that overwrite ${header}>]\n`,
    config,
    props,
    remarks,
    unsettled: [`trust.proxy.peers, without which these settings do not load. ${why} ${fix}`],
  };
}

function wantedProps(scopes: Config["scopes"]): Wanted {
  const ofScopes = [...scopes.keys()].flatMap((scope) => settingsOfMember(SCOPES, scope));
  const names = [...SETTING_NAMES.filter(isObpProp), ...ofScopes, ...CONSULTED];
  const byVariable = new Map(names.map((name) => [name.replaceAll(".", "_").toUpperCase(), name]));
  return {
    has: (prop) => isObpProp(prop) || CONSULTED.includes(prop),
    propIn: (variable) => byVariable.get(variable) ?? (OF_A_LIMITER.test(variable) ? variable : undefined),
  };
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
  if (name === "oauth2.jwk_set.url") {
    const urls = value.split(",").filter((url) => /^\s*https?:\/\/[^/@]*(\/|$)/i.test(url));
    if (urls.length < value.split(",").filter((url) => url.trim()).length)
      return { value: urls.join(","), remark: "only http and https URLs with no password are carried" };
  }
  if (name.endsWith(".mode") && !/^(enforce|shadow)$/i.test(value)) {
    return { value: "shadow", remark: "OBP takes any mode but enforce as shadow" };
  }
  return { value };
}
