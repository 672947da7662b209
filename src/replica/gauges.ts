import { collectDefaultMetrics } from "prom-client";
import { SECOND } from "../policy/periods.js";
import type { TrafficMeter } from "../stores/traffic/traffic-meter.js";
import type { Reading } from "../telemetry/instruments.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { ActiveConfig } from "./active-config.js";
import type { Health } from "./health.js";

/** The metrics that are read from the replica's state at a scrape. */
export function addGauges(metrics: Metrics, health: Health, config: ActiveConfig, traffic: TrafficMeter): void {
  const ageOf = (time: number | undefined): Reading[] => [[{}, (Date.now() - (time ?? health.startedAt)) / SECOND.ms]];
  // The event loop's delay is sampled by a timer, which by default wakes an idle replica a hundred times a second.
  collectDefaultMetrics({ register: metrics.registry, eventLoopMonitoringPrecision: 100 });
  metrics.gauge("records_age_seconds", "Since the view of the records was last known to be current", [], () =>
    ageOf(health.recordsState().refreshedAt),
  );
  if (health.parts().Mirror !== "off") {
    metrics.gauge("mirror_age_seconds", "Since any replica last mirrored OBP's records", [], () =>
      ageOf(health.recordsState().mirroredAt),
    );
  }
  metrics.gauge("outage", "1 while a part is failing", ["part"], () =>
    Object.entries(health.parts()).flatMap(([name, outage]): Reading[] =>
      typeof outage === "string" ? [] : [[{ part: name.toLowerCase() }, outage.error ? 1 : 0]],
    ),
  );
  metrics.gauge("reload_failing", "1 while the files on disk are not those in force", [], () => [
    [{}, config.reloadFailing ? 1 : 0],
  ]);
  metrics.gauge(
    "private_address_share",
    "The busiest private address's share of about the last minute's calls",
    [],
    () => [[{}, traffic.privateShare.value]],
  );
}
