// The lowest limits that would have refused nobody: the fullest that any window gets when nothing is refused.

import { GROUPS, SCOPE_PREFIX } from "../config/schema.js";
import type { Call } from "../policy/call.js";
import type { Counters, GroupCharge, Quota, Tally } from "../policy/counting.js";
import { limitsFrom, type PeriodName, UNLIMITED } from "../policy/periods.js";
import type { Rules } from "../policy/pipeline.js";
import { parseSubject } from "../policy/subjects.js";

export interface LowestLimit {
  /** A self-service scope, a group, `auth` or `anonymous`. */
  readonly scope: string;
  readonly setting: string;
  readonly current: number;
  readonly lowest: number;
  /** Whose counter it was. */
  readonly reached_by: string;
}

/** Unlike no limit, this is still counted against. */
const NEVER = Number.MAX_SAFE_INTEGER;
const EVERY_WINDOW = { minute: NEVER, hour: NEVER, day: NEVER };

export function refusingNobody(rules: Rules): Rules {
  const wideOpen = { mode: "enforce", perAddress: EVERY_WINDOW, global: { hour: NEVER } } as const;
  const scopes = new Map(Array.from(rules.selfService.scopes.keys(), (scope) => [scope, wideOpen]));
  const limits = limitsFrom(() => NEVER);
  const groups = new Map(Array.from(rules.consumer.groups, ([name, group]) => [name, { ...group, limits }]));
  return {
    ...rules,
    selfService: { ...rules.selfService, enabled: true, scopes },
    authentication: {
      enabled: true,
      mode: "enforce",
      perAddress: { minute: NEVER, hour: NEVER },
      perAccount: { minute: NEVER },
    },
    consumer: { ...rules.consumer, enabled: true, anonymousPerHour: NEVER, groups },
  };
}

/** False for a call that meets only its Consumer's quota, which has no lowest limit. Most calls are such. */
export function bearsOnPeaks({ route, credential, channel, findings }: Call): boolean {
  if (findings.caller?.kind !== "consumer" || credential?.fromGateway) return true;
  return (route.scope ?? route.login ?? route.group ?? channel) !== undefined;
}

const WITH_SETTINGS = ["self_service", "auth", "anonymous", "group"];

/** Counts as `counters` does, and notes the highest count in each window of each kind of subject. */
export class Peaks implements Counters {
  private readonly peaks = new Map<string, Map<PeriodName, { count: number; subject: string }>>();

  constructor(private readonly counters: Counters) {}

  async take(subject: string, quota: Quota, cost?: number, group?: GroupCharge): Promise<Tally> {
    if (group !== undefined) await this.take(group.subject, group.quota, cost);
    const parts = parseSubject(subject);
    if (!WITH_SETTINGS.includes(parts.kind)) return { admitted: true, usages: [] };
    // Subjects that share their settings share their peaks.
    const by = parts.kind === "group" || parts.by === "consumer" ? "address" : parts.by;
    const kind = `${parts.kind} ${parts.scope} ${by}`;
    const tally = await this.counters.take(subject, quota, cost);
    const peaks = this.peaks.get(kind) ?? new Map();
    this.peaks.set(kind, peaks);
    for (const { window, count } of tally.usages) {
      // Any other limit is an override's, which the setting does not bear on.
      if (window.limit !== NEVER) continue;
      if (count > (peaks.get(window.period.name)?.count ?? 0)) peaks.set(window.period.name, { count, subject });
    }
    return tally;
  }

  peek(subject: string, quota: Quota): Promise<Tally> {
    return this.counters.peek(subject, quota);
  }

  lowestLimits(rules: Rules): LowestLimit[] {
    return [...this.peaks]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, peaks]) =>
        Array.from(peaks, ([period, { count, subject }]) => ({
          ...settingOf(subject, period, rules),
          lowest: count,
          reached_by: subject,
        })),
      );
  }
}

function settingOf(
  subject: string,
  period: PeriodName,
  rules: Rules,
): Pick<LowestLimit, "scope" | "setting" | "current"> {
  const { kind, scope, by } = parseSubject(subject);
  const global = by === "global";
  const limitIn = (limits: Partial<Record<PeriodName, number>> | undefined): number => limits?.[period] ?? UNLIMITED;
  if (kind === "group" && scope !== undefined) {
    const setting = `${GROUPS.prefix}${scope}.per_${period}`;
    return { scope, setting, current: limitIn(rules.consumer.groups.get(scope)?.limits) };
  }
  if (scope !== undefined) {
    const limits = rules.selfService.scopes.get(scope);
    const setting = `${SCOPE_PREFIX}${scope}.${global ? "global" : "per_ip"}.per_${period}`;
    return { scope, setting, current: limitIn(global ? limits?.global : limits?.perAddress) };
  }
  if (kind === "anonymous") {
    return {
      scope: "anonymous",
      setting: "user_consumer_limit_anonymous_access",
      current: rules.consumer.anonymousPerHour,
    };
  }
  const { perAddress, perAccount } = rules.authentication;
  const setting = `auth.rate_limit.${by === "address" ? "per_ip" : "per_user"}.per_${period}`;
  return { scope: "auth", setting, current: limitIn(by === "address" ? perAddress : perAccount) };
}
