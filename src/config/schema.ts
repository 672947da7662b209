// Every setting, with its default. docs/settings.md describes them.

import { z } from "zod";
import {
  addressRange,
  flag,
  hostAndPort,
  limit,
  listOf,
  matching,
  mongoUrl,
  oneOf,
  operatorTokens,
  origin,
  pathPrefix,
  secret,
  tcpAddress,
  tcpOrUnixAddress,
  text,
  timeZone,
  urlOf,
  wholeNumber,
} from "./values.js";

export const LISTENERS = ["grpc", "management", "operator", "metrics"] as const;
export type Listener = (typeof LISTENERS)[number];

const enforcement = oneOf(["enforce", "shadow"]);
const LOCAL_LIMITERS = ["penalty", "self_service", "auth", "identity", "consumer", "anonymous", "group"] as const;
const ranges = listOf(addressRange).default([]);
const directLoginValue = matching(/^[^,\p{Cc}]+$/u, "text with no comma, which Direct Login cannot carry", true);

/** These take effect on a reload. */
const RULES = {
  mode: oneOf(["enforce", "shadow", "off"]).default("enforce"),
  use_consumer_limits: flag.default(true),
  rate_limiting_per_second: limit.default(-1),
  rate_limiting_per_minute: limit.default(-1),
  rate_limiting_per_hour: limit.default(-1),
  rate_limiting_per_day: limit.default(-1),
  rate_limiting_per_week: limit.default(-1),
  rate_limiting_per_month: limit.default(-1),
  user_consumer_limit_anonymous_access: limit.default(1000),
  "quota.windows": oneOf(["rolling", "calendar"]).default("rolling"),
  "quota.time_zone": timeZone.default("UTC"),
  "records.granularity": oneOf(["hour", "exact"]).default("hour"),

  "self_service.rate_limit.enabled": flag.default(true),
  "self_service.rate_limit.mode": enforcement.default("shadow"),
  // It goes into a header.
  "self_service.rate_limit.enforce_announced_from": matching(/^[ -~]{1,100}$/, "a date such as 2027-10-01").optional(),
  "self_service.rate_limit.per_ip.per_minute": limit.optional(),
  "self_service.rate_limit.per_ip.per_hour": limit.optional(),
  "self_service.rate_limit.per_ip.per_day": limit.optional(),
  "messaging.channel.ttl.seconds": wholeNumber(1, 31_536_000).default(3600),

  "auth.rate_limit.enabled": flag.default(true),
  "auth.rate_limit.mode": enforcement.default("enforce"),
  "auth.rate_limit.per_ip.per_minute": limit.default(10),
  "auth.rate_limit.per_ip.per_hour": limit.default(100),
  "auth.rate_limit.per_user.per_minute": limit.default(6),

  "trust.proxy.enabled": flag.optional(),
  "trust.proxy.header": matching(/^[\w-]+$/, "a header's name").default("X-Forwarded-For"),
  "trust.proxy.peers": ranges,
  "trust.certificate.peers": ranges,
  exempt_addresses: ranges,
  ipv6_prefix: wholeNumber(1, 128).default(64),

  "identity.timeout_ms": wholeNumber(1, 1400).default(1000),
  "identity.wasted_per_minute": limit.default(600),
  "identity.unknown_per_minute": limit.default(600),

  "redis.count_locally_when_down": listOf(oneOf(LOCAL_LIMITERS)).default([]),

  "usage.retention_days": wholeNumber(1, 3660).default(400),
  "notify.thresholds": listOf(wholeNumber(1, 100, "a percentage from 1 to 100, with no % sign")).default([80, 100]),
  "notify.webhook_url": urlOf("http", "https").optional(),
  "notify.webhook_secret": matching(/^[!-~]{16,}$/, "16 or more characters, with no spaces", true).optional(),

  berlin_group_v1_3_alias_path: pathPrefix.optional(),
  "headers.ietf": flag.default(false),
  routes_file: text.optional(),
  "operator.tokens": operatorTokens.default([]),
};

/** These take a restart. */
const CONNECTIONS = {
  "obp.url": origin.optional(),
  apiPathZero: matching(/^[\w.~-]+$/, "one segment of a path, such as obp").default("obp"),
  "obp.ca_file": text.optional(),
  "obp.sync.enabled": flag.default(true),
  "obp.sync.interval_seconds": wholeNumber(1, 86_400).default(30),
  "obp.sync.username": directLoginValue.optional(),
  "obp.sync.password": directLoginValue.optional(),
  "obp.sync.consumer_key": directLoginValue.optional(),
  "obp.sync.token_url": urlOf("http", "https").optional(),
  "obp.sync.client_id": text.optional(),
  "obp.sync.client_secret": secret.optional(),
  "oauth2.jwk_set.url": listOf(urlOf("http", "https")).default([]),

  "redis.url": urlOf("redis", "rediss").optional(),
  "redis.topology": oneOf(["standalone", "sentinel", "cluster"]).default("standalone"),
  "redis.other_nodes": listOf(hostAndPort).default([]),
  "redis.sentinel.name": text.optional(),
  "redis.sentinel.username": text.optional(),
  "redis.sentinel.password": secret.optional(),
  "redis.ca_file": text.optional(),
  "redis.cert_file": text.optional(),
  "redis.key_file": text.optional(),
  "redis.key_prefix": text.default("obp-limiter:"),
  "redis.timeout_ms": wholeNumber(1, 1400).default(250),
  "mongodb.url": mongoUrl.optional(),

  "grpc.listen": tcpOrUnixAddress.prefault("127.0.0.1:50051"),
  "management.listen": tcpAddress.prefault("127.0.0.1:8081"),
  "operator.listen": tcpAddress.prefault("127.0.0.1:8082"),
  "metrics.listen": tcpAddress.prefault("127.0.0.1:9090"),
  "tls.cert_file": text.optional(),
  "tls.key_file": text.optional(),
  "tls.client_ca_file": text.optional(),
  "tls.listeners": listOf(oneOf(LISTENERS)).default([...LISTENERS]),
  "grpc.max_connection_age_seconds": wholeNumber(1, 604_800).default(300),
  "shutdown.drain_seconds": wholeNumber(0, 3600).default(5),
  "log.level": oneOf(["debug", "info", "warn", "error"]).default("info"),
};

/** Under `self_service.rate_limit.<scope>.` */
export const scopeSchema = z.object({
  mode: enforcement.optional(),
  "per_ip.per_minute": limit.optional(),
  "per_ip.per_hour": limit.optional(),
  "per_ip.per_day": limit.optional(),
  "global.per_hour": limit.optional(),
});

/** Under `groups.<group>.` */
export const groupSchema = z.object({
  mode: enforcement.optional(),
  per_second: limit.optional(),
  per_minute: limit.optional(),
  per_hour: limit.optional(),
  per_day: limit.optional(),
  per_week: limit.optional(),
  per_month: limit.optional(),
});

export const settingsSchema = z.object({ ...RULES, ...CONNECTIONS });

export type Settings = Readonly<z.output<typeof settingsSchema>>;
export type SettingName = keyof Settings;
export type ScopeSettings = Readonly<z.output<typeof scopeSchema>>;
export type GroupSettings = Readonly<z.output<typeof groupSchema>>;

export const SETTING_NAMES = Object.keys(settingsSchema.shape) as SettingName[];
export const SCOPE_PREFIX = "self_service.rate_limit.";

/** Settings that exist once for each name that the routes use, as `<prefix><name>.<setting>`. */
export interface Family<Schema extends z.ZodObject = z.ZodObject> {
  readonly kind: "scope" | "group";
  readonly prefix: string;
  readonly schema: Schema;
}

export const SCOPES: Family<typeof scopeSchema> = { kind: "scope", prefix: SCOPE_PREFIX, schema: scopeSchema };
export const GROUPS: Family<typeof groupSchema> = { kind: "group", prefix: "groups.", schema: groupSchema };
export const FAMILIES: readonly Family[] = [SCOPES, GROUPS];

/** Never logged or printed, and can be given in a file of their own. */
export const SECRETS: readonly string[] = [
  "obp.sync.password",
  "obp.sync.consumer_key",
  "obp.sync.client_secret",
  "redis.url",
  "redis.sentinel.password",
  "mongodb.url",
  "operator.tokens",
  "notify.webhook_url",
  "notify.webhook_secret",
] satisfies SettingName[];

export function needsRestart(name: string): boolean {
  return Object.hasOwn(CONNECTIONS, name);
}

export function isSettingName(name: string): name is SettingName {
  return Object.hasOwn(settingsSchema.shape, name);
}

/** The setting's own spelling of a name in any letter case. */
export function canonicalName(name: string): string {
  const lowered = name.toLowerCase();
  return SETTING_NAMES.find((setting) => setting.toLowerCase() === lowered) ?? lowered;
}

/** The parts of a name such as `self_service.rate_limit.signup.per_ip.per_day`. */
export function asFamilySetting(
  name: string,
  { prefix, schema }: Family,
): { member: string; setting: string } | undefined {
  const [member = "", ...rest] = name.slice(prefix.length).split(".");
  const setting = rest.join(".");
  return name.startsWith(prefix) && Object.hasOwn(schema.shape, setting) ? { member, setting } : undefined;
}

export function asScopeSetting(name: string): { scope: string; setting: string } | undefined {
  const parts = asFamilySetting(name, SCOPES);
  return parts && { scope: parts.member, setting: parts.setting };
}

export function settingsOfMember({ prefix, schema }: Family, member: string): string[] {
  return Object.keys(schema.shape).map((setting) => `${prefix}${member}.${setting}`);
}
