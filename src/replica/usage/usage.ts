import type { Logger } from "pino";
import type { ConsumerNames } from "../../obp/identities/consumer-names.js";
import { Calendar } from "../../policy/calendar.js";
import type { Counters } from "../../policy/counting.js";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import { DAY } from "../../policy/periods.js";
import type { Dependencies } from "../../policy/pipeline.js";
import type { Mongo } from "../../stores/mongo.js";
import { EmbeddedUsage } from "../../stores/usage/embedded-usage.js";
import { MongoUsage } from "../../stores/usage/mongo-usage.js";
import { UsageMeter } from "../../stores/usage/usage-meter.js";
import { UsageWriter } from "../../stores/usage/usage-writer.js";
import type { Metrics } from "../../telemetry/metrics.js";
import { Webhook, type WebhookTarget } from "../../telemetry/webhook.js";
import type { ActiveConfig } from "../active-config.js";
import type { Consumers } from "../consumers.js";
import { NearLimits } from "./near-limits.js";
import { UsageHistory } from "./usage-history.js";
import { Warnings } from "./warnings.js";

/** What Consumers have used: counted, kept, reported and warned of. */
export interface UsageServices {
  readonly meter: UsageMeter;
  readonly warnings: Warnings;
  readonly history: UsageHistory;
  readonly near: NearLimits;
  readonly webhook: Webhook;
  /** Writes and sends what is left. Call it after the last Check, and before MongoDB is closed. */
  close(): Promise<void>;
}

interface Needs {
  readonly config: ActiveConfig;
  readonly consumers: Consumers;
  readonly names: ConsumerNames;
  readonly terms: Pick<Dependencies, "records" | "overrides">;
  readonly counters: Counters;
  readonly stores: FailOpenStores;
  readonly mongo: Mongo | undefined;
  readonly metrics: Metrics;
  readonly log: Logger;
}

export function openUsage(needs: Needs, stop: AbortSignal): UsageServices {
  const { config, consumers, names, terms, counters, stores, mongo, metrics, log } = needs;
  const now = Date.now;
  const nameOf = (consumerId: string): string | undefined =>
    names.notedName(consumerId) ?? consumers.nameOf(consumerId);
  const target = (): WebhookTarget | undefined => {
    const { "notify.webhook_url": url, "notify.webhook_secret": secret } = config.settings;
    return url === undefined || secret === undefined ? undefined : { url, secret };
  };
  const webhook = new Webhook(target, (result) => metrics.webhookDeliveries[result]++, log);
  // The replica that warns is often not the one that looked the Consumer up.
  const sharedNameOf = async (consumerId: string): Promise<string | undefined> =>
    nameOf(consumerId) ?? (await names.namesOf([consumerId]))[0];
  const warnings = new Warnings(stores, webhook, sharedNameOf, log, now);

  let current: Calendar;
  const calendar = (): Calendar => current;
  const keptSince = (): number => current.spanOf(DAY, now() - config.settings["usage.retention_days"] * DAY.ms).start;

  const store = mongo === undefined ? new EmbeddedUsage() : new MongoUsage(mongo);
  const meter = new UsageMeter(calendar, now);
  metrics.counter("usage_lost_total", "Calls that could not be added to the usage history", () => meter.lost);
  const writer = new UsageWriter(meter, store, nameOf, log, now);
  metrics.gauge("usage_failing", "1 while the usage history cannot be written", [], () => [
    [{}, writer.outage.error ? 1 : 0],
  ]);
  const configure = (): void => {
    current = new Calendar(config.settings["quota.time_zone"]);
    warnings.setThresholds(config.settings["notify.thresholds"]);
    writer.setPaused(config.rules.mode === "off");
  };
  configure();
  config.onChange(configure);
  writer.start(keptSince, stop);
  const history = new UsageHistory(store, writer, { calendar, keptSince }, nameOf, now);
  return {
    meter,
    warnings,
    history,
    near: new NearLimits(history, terms, counters, names, config, now),
    webhook,
    close: async () => void (await Promise.all([writer.close(), webhook.close()])),
  };
}
