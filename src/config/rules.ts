// From settings, in OBP's names, to the rules that the limiters follow.

import { Calendar } from "../policy/calendar.js";
import type { GroupRules } from "../policy/consumer-plans.js";
import { limitsFrom, SECOND, UNLIMITED } from "../policy/periods.js";
import type { Rules } from "../policy/pipeline.js";
import type { ScopeRules } from "../policy/self-service.js";
import type { AddressSettings } from "../request/client-address.js";
import type { Config } from "./config.js";
import type { GroupSettings, ScopeSettings, Settings } from "./schema.js";

type BuiltInLimits = readonly [minute: number, hour: number, day: number, globalHour: number];

const BUILT_IN_LIMITS = new Map<string, BuiltInLimits>([
  ["signup", [3, 5, 10, 500]],
  ["password_reset", [3, 5, 10, 500]],
  ["consent_request", [10, 30, 100, UNLIMITED]],
  ["consumer_registration", [5, 10, 20, 500]],
  ["lookup", [20, 60, 200, UNLIMITED]],
  ["signal_channel_create", [5, 20, 50, UNLIMITED]],
  ["documentation", [60, 1000, 10_000, UNLIMITED]],
]);
const ANY_OTHER_SCOPE: BuiltInLimits = [10, 60, 200, UNLIMITED];

export function rulesOf({ settings, scopes, groups }: Config): Rules {
  return {
    mode: settings.mode,
    selfService: {
      enabled: settings["self_service.rate_limit.enabled"],
      announcedFrom: settings["self_service.rate_limit.enforce_announced_from"],
      scopes: new Map([...scopes].map(([name, own]) => [name, scopeRules(name, own, settings)])),
    },
    channelTtlMs: settings["messaging.channel.ttl.seconds"] * SECOND.ms,
    authentication: {
      enabled: settings["auth.rate_limit.enabled"],
      mode: settings["auth.rate_limit.mode"],
      perAddress: {
        minute: settings["auth.rate_limit.per_ip.per_minute"],
        hour: settings["auth.rate_limit.per_ip.per_hour"],
      },
      perAccount: { minute: settings["auth.rate_limit.per_user.per_minute"] },
    },
    identity: { timeoutMs: settings["identity.timeout_ms"], wastedPerMinute: settings["identity.wasted_per_minute"] },
    consumer: {
      enabled: settings.use_consumer_limits,
      defaults: limitsFrom(({ name }) => settings[`rate_limiting_per_${name}`]),
      granularity: settings["records.granularity"],
      anonymousPerHour: settings.user_consumer_limit_anonymous_access,
      unknownPerMinute: settings["identity.unknown_per_minute"],
      groups: new Map([...groups].map(([name, own]) => [name, groupRules(name, own)])),
      calendar: settings["quota.windows"] === "calendar" ? new Calendar(settings["quota.time_zone"]) : undefined,
    },
  };
}

function groupRules(name: string, own: GroupSettings): GroupRules {
  return { name, mode: own.mode ?? "enforce", limits: limitsFrom((period) => own[`per_${period.name}`] ?? UNLIMITED) };
}

/** The scope's own setting, else the generic one, else what is built in. */
function scopeRules(name: string, own: ScopeSettings, settings: Settings): ScopeRules {
  const [minute, hour, day, globalHour] = BUILT_IN_LIMITS.get(name) ?? ANY_OTHER_SCOPE;
  return {
    mode: own.mode ?? settings["self_service.rate_limit.mode"],
    perAddress: {
      minute: own["per_ip.per_minute"] ?? settings["self_service.rate_limit.per_ip.per_minute"] ?? minute,
      hour: own["per_ip.per_hour"] ?? settings["self_service.rate_limit.per_ip.per_hour"] ?? hour,
      day: own["per_ip.per_day"] ?? settings["self_service.rate_limit.per_ip.per_day"] ?? day,
    },
    global: { hour: own["global.per_hour"] ?? globalHour },
  };
}

export function addressSettingsOf(settings: Settings): AddressSettings {
  return {
    trustProxy: settings["trust.proxy.enabled"] ?? false,
    proxyHeader: settings["trust.proxy.header"].toLowerCase(),
    proxyPeers: settings["trust.proxy.peers"],
    exempt: settings.exempt_addresses,
    ipv6Prefix: settings.ipv6_prefix,
  };
}
