import type { Logger } from "pino";
import type { CheckObserver } from "../envoy/check.js";
import type { Enforcement, FailOpenCause, Observer } from "../policy/observer.js";
import { MINUTE } from "../policy/periods.js";
import type { Refused, Verdict } from "../policy/verdict.js";
import type { Metrics } from "./metrics.js";
import { causeOf } from "./outage.js";
import type { TripLog } from "./trip-log.js";

/** Turns what happens to calls into metrics and log lines. There is no line per call. */
export class Reporter implements Observer, CheckObserver {
  private quietUntil = 0;

  constructor(
    private readonly metrics: Metrics,
    private readonly trips: TripLog,
    private readonly log: Logger,
  ) {}

  decided({ kind, limiter }: Verdict): void {
    this.metrics[kind][limiter]++;
  }

  tripped(refusal: Refused, mode: Enforcement): void {
    if (mode === "shadow") this.metrics.shadowTrips[refusal.limiter]++;
    this.trips.tripped(refusal, mode);
  }

  failedOpen(cause: FailOpenCause): void {
    this.metrics.failOpens[cause]++;
  }

  broke(error: unknown): void {
    this.failedOpen("error");
    if (performance.now() < this.quietUntil) return;
    this.quietUntil = performance.now() + MINUTE.ms;
    this.log.error({ event: "check_failed" }, `a Check was let through undecided: ${causeOf(error)}`);
  }
}
