import type { GroupLimits, LimitRecord, Override, RecordRules } from "./active-limits.js";
import { activeLimits } from "./active-limits.js";
import type { Calendar } from "./calendar.js";
import type { Quota } from "./counting.js";
import { quotaOf } from "./counting.js";
import type { Enforcement, Observer } from "./observer.js";
import type { Limits } from "./periods.js";
import { NO_LIMITS } from "./periods.js";

const MAX_SHARED_QUOTAS = 1000;

export interface ConsumerRules extends RecordRules {
  readonly enabled: boolean;
  readonly anonymousPerHour: number;
  readonly unknownPerMinute: number;
  readonly groups: ReadonlyMap<string, GroupRules>;
  /** What hours and longer windows end on. Without one, a window lasts one period from its first call. */
  readonly calendar: Calendar | undefined;
}

export interface OverrideSource {
  /** It is the same array for as long as the Consumer's overrides are. */
  of(consumerId: string): readonly Override[];
}

export interface GroupRules extends GroupLimits {
  readonly mode: Enforcement;
}

export interface RecordSource {
  /** Undefined until the records have loaded. It is the same array for as long as the Consumer's records are. */
  of(consumerId: string): readonly LimitRecord[] | undefined;
}

const NONE: readonly Override[] = [];
export const NO_OVERRIDES: OverrideSource = { of: () => NONE };

interface CachedQuota {
  readonly quota: Quota;
  readonly from: number;
  readonly until: number;
}

const NO_RECORDS: readonly LimitRecord[] = [];

/** A Consumer's active limits as quotas, cached until its records or overrides change, start or end. */
export class ConsumerPlans {
  /** Most Consumers are on one of a few plans, and share its quota. */
  private readonly shared = new Map<string, Quota>();
  /** By overrides, and then by records or by group. */
  private readonly cache = new WeakMap<readonly Override[], WeakMap<object, CachedQuota>>();

  constructor(
    private readonly rules: ConsumerRules,
    private readonly records: RecordSource,
    private readonly overrides: OverrideSource,
    private readonly observer: Observer,
    private readonly now: () => number,
  ) {}

  quotaOf(consumerId: string): Quota {
    const records = this.records.of(consumerId);
    const overrides = this.overrides.of(consumerId);
    if (records !== undefined) return this.cached(records, overrides, undefined);
    // The defaults would be wrong for a Consumer that has records, so only its overrides limit it.
    this.observer.failedOpen("records");
    const rules = { ...this.rules, defaults: NO_LIMITS };
    return this.share(activeLimits({ records: NO_RECORDS, overrides }, this.now(), rules).limits);
  }

  groupQuotaOf(consumerId: string, group: GroupLimits): Quota {
    return this.cached(NO_RECORDS, this.overrides.of(consumerId), group);
  }

  private cached(
    records: readonly LimitRecord[],
    overrides: readonly Override[],
    group: GroupLimits | undefined,
  ): Quota {
    const now = this.now();
    let quotas = this.cache.get(overrides);
    const cached = quotas?.get(group ?? records);
    if (cached !== undefined && cached.from <= now && now < cached.until) return cached.quota;
    const { limits, until } = activeLimits({ records, overrides }, now, this.rules, group);
    const quota = this.share(limits);
    quotas ??= new WeakMap();
    this.cache.set(overrides, quotas.set(group ?? records, { quota, from: now, until }));
    return quota;
  }

  private share(limits: Limits): Quota {
    const plan = Object.values(limits).join();
    const quota = this.shared.get(plan) ?? quotaOf("served", limits, this.rules.calendar);
    if (this.shared.size < MAX_SHARED_QUOTAS) this.shared.set(plan, quota);
    return quota;
  }
}
