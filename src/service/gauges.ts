import { collectDefaultMetrics } from "prom-client";
import type { Reading } from "../operator/instruments.js";
import { SECOND } from "../policy/periods.js";
import type { Replica } from "./replica.js";

/** The metrics that are read from the replica's state at a scrape. */
export function addGauges(replica: Replica): void {
  const { metrics, records, traffic } = replica;
  const ageOf = (time: number | undefined): Reading[] => [[{}, (Date.now() - (time ?? replica.startedAt)) / SECOND.ms]];
  // The event loop's delay is sampled by a timer, which by default wakes an idle replica a hundred times a second.
  collectDefaultMetrics({ register: metrics.registry, eventLoopMonitoringPrecision: 100 });
  metrics.gauge("records_age_seconds", "Since the view of the records was last known to be current", [], () =>
    ageOf(records.refreshedAt),
  );
  if (records.session !== undefined) {
    metrics.gauge("mirror_age_seconds", "Since any replica last mirrored OBP's records", [], () =>
      ageOf(records.store.mirroredAt),
    );
  }
  metrics.gauge("outage", "1 while a part is failing", ["part"], () =>
    Object.entries(replica.parts()).flatMap(([name, outage]): Reading[] =>
      typeof outage === "string" ? [] : [[{ part: name.toLowerCase() }, outage.error ? 1 : 0]],
    ),
  );
  metrics.gauge("reload_failing", "1 while the files on disk are not those in force", [], () => [
    [{}, replica.reloadFailing ? 1 : 0],
  ]);
  metrics.gauge(
    "private_address_share",
    "The busiest private address's share of about the last minute's calls",
    [],
    () => [[{}, traffic.privateShare.value]],
  );
}
