import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { iso } from "../../base/instant.js";
import type { Call } from "../../policy/call.js";
import type { Marks, Usage, Window } from "../../policy/counting.js";
import { HOUR, MINUTE } from "../../policy/periods.js";
import type { Verdict } from "../../policy/verdict.js";
import type { Webhook } from "../../telemetry/webhook.js";

const MAX_REMEMBERED = 50_000;
/** Replicas work out a window's end by their own clocks. Ends that are closer than this are one window's. */
const SAME_WINDOW_MS = MINUTE.ms;

/** The greatest threshold that has been dealt with in one window. */
interface Warned {
  readonly group: string | undefined;
  readonly window: Window;
  readonly endsAt: number;
  readonly percent: number;
}

/** A shorter window is over before anyone could act. */
export function isWatched({ period, limit }: Window): boolean {
  return limit > 0 && period.ms >= HOUR.ms;
}

/** Says when a Consumer passes a threshold of a limit: once a window, across all replicas. */
export class Warnings {
  private readonly warned = new LRUCache<string, Warned[]>({ max: MAX_REMEMBERED });
  private thresholds: readonly number[] = [];
  private lowest = Number.POSITIVE_INFINITY;

  constructor(
    private readonly marks: Pick<Marks, "swap">,
    private readonly webhook: Pick<Webhook, "send">,
    private readonly nameOf: (consumerId: string) => Promise<string | undefined>,
    private readonly log: Logger,
    private readonly now: () => number,
  ) {}

  /** In percent. */
  setThresholds(thresholds: readonly number[]): void {
    this.thresholds = [...new Set(thresholds)].sort((a, b) => a - b);
    this.lowest = Math.min(...thresholds);
  }

  observe({ findings: { caller, shadowTrip, quota } }: Call, verdict: Verdict): void {
    if (caller?.kind !== "consumer") return;
    const { consumerId } = caller;
    const trip = verdict.kind === "refused" ? verdict : shadowTrip;
    if (trip !== undefined && isConsumers(trip) && trip.retryAfterMs !== undefined && isWatched(trip.shown.window)) {
      // A costly call can be refused before the count has reached the limit.
      this.reached(consumerId, trip.limiter === "group" ? trip.group : undefined, trip.shown, 100);
    }
    if (verdict.kind === "refused") return;
    const counted = quota ?? verdict;
    if (isConsumers(counted) && counted.usages !== undefined) this.check(consumerId, undefined, counted.usages);
    if (counted.groupUsages !== undefined) this.check(consumerId, counted.group, counted.groupUsages);
  }

  private check(consumerId: string, group: string | undefined, usages: readonly Usage[]): void {
    for (const usage of usages) {
      if (!isWatched(usage.window)) continue;
      const percent = (usage.count * 100) / usage.window.limit;
      if (percent >= this.lowest) this.reached(consumerId, group, usage, percent);
    }
  }

  private reached(consumerId: string, group: string | undefined, usage: Usage, used: number): void {
    const percent = this.thresholds.findLast((threshold) => threshold <= used);
    if (percent === undefined || usage.resetMs === 0) return;
    const { window } = usage;
    const endsAt = this.now() + usage.resetMs;
    const all = this.warned.get(consumerId) ?? [];
    const last = all.find((each) => each.group === group && each.window.period === window.period);
    const done = last?.window.limit === window.limit && isSameWindow(last.endsAt, endsAt) ? last.percent : 0;
    if (percent <= done) return;
    const warned = { group, window, endsAt, percent };
    this.warned.set(consumerId, [...all.filter((each) => each !== last), warned]);
    for (const threshold of this.thresholds) {
      if (threshold > done && threshold <= percent)
        void this.warn(consumerId, usage, { ...warned, percent: threshold });
    }
  }

  private async warn(consumerId: string, { count, resetMs }: Usage, warned: Warned): Promise<void> {
    const { group, window, endsAt, percent } = warned;
    const { period, limit } = window;
    // With the limit, so that one that has been raised is warned of anew. The end tells a window that was reset.
    const key = `warned:${group ?? ""}:${period.name}:${limit}:${percent}:${consumerId}`;
    const earlier = await this.marks.swap(key, `${endsAt}`, Math.ceil(resetMs + SAME_WINDOW_MS));
    if (earlier !== undefined && isSameWindow(Number(earlier), endsAt)) return;
    const event = {
      event: "quota_warning",
      consumer_id: consumerId,
      consumer_name: (await this.nameOf(consumerId)) ?? null,
      group: group ?? null,
      period: period.name,
      threshold_percent: percent,
      limit,
      count,
      resets_at: iso(endsAt),
    };
    // Without the name, which anyone can choose, and in which a chat service would follow links and mentions.
    const text = `Consumer ${consumerId} has reached ${percent}% of its limit of ${limit} per ${period.name}${group ? ` in the group ${group}` : ""}`;
    this.log.warn(event, text);
    this.webhook.send({ ...event, time: iso(this.now()), text });
  }
}

function isConsumers({ limiter }: Verdict): boolean {
  return limiter === "consumer" || limiter === "group";
}

function isSameWindow(endsAt: number, other: number): boolean {
  return Math.abs(endsAt - other) < SAME_WINDOW_MS;
}
