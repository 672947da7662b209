import type { Logger } from "pino";
import { causeOf } from "../base/outage.js";
import type { Call } from "../policy/call.js";
import { isNearLimit } from "../policy/counting.js";
import type { FailOpenCause, Observer } from "../policy/observer.js";
import { MINUTE } from "../policy/periods.js";
import type { Refused, Verdict } from "../policy/verdict.js";
import type { TrafficMeter } from "../stores/traffic/traffic-meter.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { TripLog } from "../telemetry/trip-log.js";
import type { UsageServices } from "./usage/usage.js";

/** Turns what happens to calls into metrics, usage and log lines. There is no line per call. */
export class Reporter implements Observer {
  private quietUntil = 0;

  constructor(
    private readonly metrics: Metrics,
    private readonly traffic: TrafficMeter,
    private readonly usage: Pick<UsageServices, "meter" | "warnings">,
    private readonly trips: TripLog,
    private readonly log: Logger,
  ) {}

  decided(call: Call, verdict: Verdict, tookMs: number): void {
    const { metrics } = this;
    const { limiter } = verdict;
    metrics.checkLatency.observe(tookMs);
    this.traffic.count(call, verdict);
    this.usage.meter.count(call, verdict);
    this.usage.warnings.observe(call, verdict);
    metrics[verdict.kind].count(limiter, call.route);
    if (call.findings.caller?.kind === "unnamed")
      metrics.unnamedCalls[call.credential?.isOAuth1 ? "oauth1" : "scope"]++;
    if (verdict.kind === "refused") this.trips.tripped(verdict, "enforce");
    else if (verdict.usages?.some(isNearLimit) || verdict.groupUsages?.some(isNearLimit))
      metrics.nearLimit.count(limiter, call.route);
  }

  trippedInShadow(refusal: Refused): void {
    this.metrics.shadowTrips.count(refusal.limiter, refusal);
    this.trips.tripped(refusal, "shadow");
  }

  failedOpen(cause: FailOpenCause): void {
    this.metrics.failOpens[cause]++;
  }

  /** A request could not be decided, and was let through. */
  onError(error: unknown): void {
    this.failedOpen("error");
    this.usage.meter.lose();
    if (performance.now() < this.quietUntil) return;
    this.quietUntil = performance.now() + MINUTE.ms;
    this.log.error({ event: "check_failed" }, `a Check was let through undecided: ${causeOf(error)}`);
  }
}
