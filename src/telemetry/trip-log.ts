import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { FailOpenStores } from "../policy/fail-open-stores.js";
import type { Enforcement } from "../policy/observer.js";
import { MINUTE, SECOND, wholeSeconds } from "../policy/periods.js";
import type { Refused } from "../policy/verdict.js";

/** A flood from many addresses must not become a flood of log lines. The metrics still count every trip. */
const MAX_TRIPS_PER_SECOND = 200;

/** Logs a subject's trip once per window, across all replicas. */
export class TripLog {
  /** When each window that has been dealt with ends. */
  private readonly logged = new LRUCache<string, number>({ max: 50_000 });
  private second = { endsAt: 0, trips: 0 };

  constructor(
    private readonly stores: FailOpenStores,
    private readonly log: Logger,
    private readonly now: () => number,
  ) {}

  tripped(refusal: Refused, mode: Enforcement): void {
    const key = `logged:${mode}:${refusal.shown.window.period.name}:${refusal.subject}`;
    const now = this.now();
    if (now < (this.logged.get(key) ?? 0)) return;
    if (now >= this.second.endsAt) this.second = { endsAt: now + SECOND.ms, trips: 0 };
    if (++this.second.trips > MAX_TRIPS_PER_SECOND) return;
    // A limit of 0 opens no window.
    const windowLeftMs = refusal.shown.resetMs || MINUTE.ms;
    this.logged.set(key, now + windowLeftMs);
    void this.stores.claim(key, windowLeftMs).then((first) => first && this.write(refusal, mode));
  }

  private write({ limiter, scope, group, subject, shown, message }: Refused, mode: Enforcement): void {
    this.log.warn(
      {
        event: `${limiter}_rate_limit_${mode === "shadow" ? "shadow_trip" : "trip"}`,
        scope,
        group,
        subject,
        period: shown.window.period.name,
        limit: shown.window.limit,
        reset_seconds: wholeSeconds(shown.resetMs),
      },
      `${mode === "shadow" ? "would have refused" : "refused"}: ${message}`,
    );
  }
}
