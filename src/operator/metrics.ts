import { Counter, Registry } from "prom-client";
import { FAIL_OPEN_CAUSES } from "../policy/observer.js";
import { LIMITERS } from "../policy/verdict.js";

/** Every label has a fixed set of values, so no traffic can add a series. */
export class Metrics {
  readonly registry = new Registry();
  readonly allowed = this.counts(
    "allowed_total",
    "Calls allowed, by the limiter that has the last word",
    "limiter",
    LIMITERS,
  );
  readonly refused = this.counts("refused_total", "Calls refused", "limiter", LIMITERS);
  readonly shadowTrips = this.counts("shadow_trips_total", "Calls that enforce mode would refuse", "limiter", LIMITERS);
  readonly failOpens = this.counts("fail_opens_total", "Checks that were skipped", "cause", FAIL_OPEN_CAUSES);
  readonly lookUps = this.counts("look_ups_total", "Credentials sent to OBP", "result", [
    "consumer",
    "failed",
    "unknown",
  ]);
  readonly reloads = this.counts("reloads_total", "Reloads of settings and routes", "result", ["applied", "failed"]);
  readonly ignoredHeaders = this.counts(
    "ignored_headers_total",
    "Requests with a header that was not believed",
    "header",
    ["certificate", "forwarded_address"],
  );

  /** Plain numbers that are read at a scrape, since prom-client's own `inc` is too slow for Check. */
  private counts<const Value extends string>(
    name: string,
    help: string,
    label: string,
    values: readonly Value[],
  ): Record<Value, number> {
    const counts = Object.fromEntries(values.map((value) => [value, 0])) as Record<Value, number>;
    new Counter({
      name: `obp_limiter_${name}`,
      help,
      labelNames: [label],
      registers: [this.registry],
      collect(): void {
        this.reset();
        for (const value of values) this.inc({ [label]: value }, counts[value]);
      },
    });
    return counts;
  }
}
