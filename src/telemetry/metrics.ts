import { Counter, Registry } from "prom-client";
import { FAIL_OPEN_CAUSES } from "../policy/observer.js";
import { CallCounts, counts, type Described, Latency, type Reading, readCounter, readGauge } from "./instruments.js";

/** A label's values are fixed or come from the settings, so no traffic can add a series. */
export class Metrics {
  readonly registry = new Registry();
  readonly allowed = new CallCounts(
    this.named("allowed_total", "Calls allowed, by the limiter that had the last word"),
  );
  readonly refused = new CallCounts(this.named("refused_total", "Calls refused"));
  readonly shadowTrips = new CallCounts(this.named("shadow_trips_total", "Calls that enforce mode would refuse"));
  readonly nearLimit = new CallCounts(this.named("near_limit_total", "Calls allowed with 80% of a window used"));
  readonly failOpens = counts(this.named("fail_opens_total", "Checks that were skipped"), "cause", FAIL_OPEN_CAUSES);
  readonly lookUps = counts(this.named("look_ups_total", "Credentials sent to OBP"), "result", [
    "consumer",
    "unnamed",
    "failed",
    "unknown",
  ]);
  readonly reloads = counts(this.named("reloads_total", "Reloads of settings and routes"), "result", [
    "applied",
    "failed",
  ]);
  readonly ignoredHeaders = counts(
    this.named("ignored_headers_total", "Requests with a header that was not believed"),
    "header",
    ["certificate", "forwarded_address"],
  );
  readonly oversized = counts(this.named("oversized_total", "Requests too long to be read"), "part", [
    "path",
    "credential",
  ]);
  readonly redisDataLosses = new Counter(
    this.named("redis_data_losses_total", "Times that Redis was seen to lose data"),
  );
  readonly webhookDeliveries = counts(this.named("webhook_deliveries_total", "Warnings for the webhook"), "result", [
    "delivered",
    "failed",
  ]);
  readonly unnamedCalls = counts(
    this.named("unnamed_calls_total", "Calls of callers that OBP will not name"),
    "cause",
    ["scope", "oauth1"],
  );
  readonly checkLatency = new Latency(this.named("check_duration_seconds", "From reading a Check to its verdict"));
  readonly redisLatency = new Latency(
    this.named("redis_duration_seconds", "From sending Redis a command to its reply"),
  );

  /** Their series start at 0, so that a first refusal shows as an increase. */
  addSeries(scopes: readonly string[], groups: readonly string[]): void {
    for (const calls of [this.allowed, this.refused, this.shadowTrips, this.nearLimit]) {
      for (const scope of scopes) calls.count("self_service", { scope }, 0);
    }
    for (const calls of [this.refused, this.shadowTrips]) {
      for (const group of groups) calls.count("group", { group }, 0);
    }
  }

  counter(name: string, help: string, read: () => number): void {
    readCounter(this.named(name, help), [], () => [[{}, read()]]);
  }

  gauge(name: string, help: string, labels: string[], read: () => readonly Reading[]): void {
    readGauge(this.named(name, help), labels, read);
  }

  private named(name: string, help: string): Described {
    return { name: `obp_limiter_${name}`, help, registers: [this.registry] };
  }
}
