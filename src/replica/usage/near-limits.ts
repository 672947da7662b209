import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { iso } from "../../base/instant.js";
import { inSlices } from "../../base/slices.js";
import type { ConsumerNames } from "../../obp/identities/consumer-names.js";
import { ConsumerPlans } from "../../policy/consumer-plans.js";
import type { Counters, Quota, Window } from "../../policy/counting.js";
import type { Observer } from "../../policy/observer.js";
import { DAY, HOUR, MONTH, SECOND } from "../../policy/periods.js";
import type { Dependencies } from "../../policy/pipeline.js";
import { consumerSubject, groupSubject } from "../../policy/subjects.js";
import { NONE } from "../../stores/usage/usage-store.js";
import type { ActiveConfig } from "../active-config.js";
import type { UsageHistory } from "./usage-history.js";
import { isWatched } from "./warnings.js";

export const MAX_NEAR = 1000;
/** Every open console asks, and an answer takes a read of each active Consumer's counters. */
const REUSED_FOR_MS = 10 * SECOND.ms;
/** With fewer Consumers than this it is cheap enough to be made anew each time. */
const FEW_CONSUMERS = 200;
const PACES_AT_ONCE = 4;

/** Check goes on without the records, but a list made without them would be wrong. */
const NEEDS_RECORDS: Observer = {
  trippedInShadow: () => undefined,
  failedOpen(): never {
    throw new Error("the records have not loaded yet");
  },
};

/** The window of which a Consumer has used the greatest share. */
interface Standing {
  readonly consumerId: string;
  readonly group: string;
  readonly count: number;
  readonly window: Window;
  readonly resetsAt: number;
}

export interface NearLimit extends Standing {
  readonly consumerName: string | undefined;
  /** Undefined if it has run out already, or if the window resets first. */
  readonly runsOutAt: number | undefined;
}

/** Finds the Consumers that have used the most of an hour's, day's, week's or month's limit. */
export class NearLimits {
  private readonly latest = new LRUCache<"all", Standing[]>({
    max: 1,
    ttl: REUSED_FOR_MS,
    fetchMethod: async (_key, _stale, { options }) => {
      // A calendar month can be a day longer than a rolling one.
      const consumerIds = await this.history.consumersSince(this.now() - MONTH.ms - DAY.ms);
      if (consumerIds.length < FEW_CONSUMERS) options.ttl = 1;
      return this.standingsOf(consumerIds.filter((id) => id !== NONE));
    },
  });

  constructor(
    private readonly history: UsageHistory,
    private readonly terms: Pick<Dependencies, "records" | "overrides">,
    private readonly counters: Counters,
    private readonly names: ConsumerNames,
    private readonly config: ActiveConfig,
    private readonly now: () => number,
  ) {}

  /** Greatest share first. */
  async list(atLeastPercent: number, length: number): Promise<NearLimit[]> {
    await this.history.catchUp();
    const standings = await this.latest.forceFetch("all");
    const near = standings.filter(({ count, window }) => count * 100 >= atLeastPercent * window.limit).slice(0, length);
    const names = await this.names.namesOf(near.map(({ consumerId }) => consumerId));
    return pLimit(PACES_AT_ONCE).map(near, async (standing, at) => ({
      ...standing,
      consumerName: names[at],
      runsOutAt: await this.runsOutAt(standing),
    }));
  }

  private async standingsOf(consumerIds: readonly string[]): Promise<Standing[]> {
    const rules = this.config.rules.consumer;
    const { records, overrides } = this.terms;
    const plans = new ConsumerPlans(rules, records, overrides, NEEDS_RECORDS, this.now);
    const greatestOf = async (consumerId: string): Promise<Standing[]> => {
      const windows = await Promise.all([
        rules.enabled ? this.windowsOf(consumerId, NONE, plans.quotaOf(consumerId)) : [],
        ...Array.from(rules.groups, ([name, group]) =>
          this.windowsOf(consumerId, name, plans.groupQuotaOf(consumerId, group)),
        ),
      ]);
      return windows.flat().sort(byShare).slice(0, 1);
    };
    const standings: Standing[] = [];
    for await (const slice of inSlices(consumerIds))
      standings.push(...(await Promise.all(slice.map(greatestOf))).flat());
    return standings.sort(byShare).slice(0, MAX_NEAR);
  }

  private async windowsOf(consumerId: string, group: string, quota: Quota): Promise<Standing[]> {
    if (!quota.windows.some(isWatched)) return [];
    const subject = consumerSubject(consumerId);
    const { usages } = await this.counters.peek(group === NONE ? subject : groupSubject(group, subject), quota);
    return usages
      .filter(({ window, count }) => isWatched(window) && count > 0)
      .map(({ window, count, resetMs }) => ({ consumerId, group, count, window, resetsAt: this.now() + resetMs }));
  }

  private async runsOutAt(standing: Standing): Promise<number | undefined> {
    const left = standing.window.limit - standing.count;
    if (left <= 0) return undefined;
    const at = this.now() + left / (await this.paceOf(standing));
    return at < standing.resetsAt ? at : undefined;
  }

  /** Cost per millisecond: of late where the history tells, and otherwise since the window opened. */
  private async paceOf({ consumerId, group, count, window: { period }, resetsAt }: Standing): Promise<number> {
    const now = this.now();
    const openedAt = this.config.rules.consumer.calendar?.spanOf(period, now).start ?? resetsAt - period.ms;
    const average = count / Math.max(now - openedAt, SECOND.ms);
    // A whole day for a long window, so that the night is in it.
    const since = now - (period.ms > DAY.ms ? DAY.ms : HOUR.ms);
    if (since <= openedAt) return average;
    const coverage = await this.history.coverageAsWritten({ from: iso(since) });
    if (coverage.gaps.length > 0) return average;
    let cost = 0;
    for await (const rows of this.history.rows(coverage, MONTH, consumerId)) {
      for (const row of rows) if (group === NONE || row.group === group) cost += row.cost;
    }
    return cost / (now - coverage.range.start);
  }
}

function byShare(a: Standing, b: Standing): number {
  return b.count / b.window.limit - a.count / a.window.limit;
}
