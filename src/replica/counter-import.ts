import { causeOf } from "../base/outage.js";
import { callCounters } from "../obp/call-counters.js";
import { forEachGently } from "../obp/each-consumer.js";
import { ListRefused, listConsumers } from "../obp/records-feed.js";
import type { SyncSession } from "../obp/sync-session.js";
import { COUNT_ONLY } from "../policy/consumer-quota.js";
import type { CarriedWindow, CounterStore } from "../policy/counting.js";
import type { PeriodName } from "../policy/periods.js";
import { consumerSubject } from "../policy/subjects.js";
import type { Audit, WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import type { Consumers } from "./consumers.js";
import { conflict, ServiceError } from "./service-error.js";

const MAX_SHOWN = 1000;

export interface RaisedWindow {
  readonly consumerId: string;
  readonly period: PeriodName;
  readonly before: number;
  readonly after: number;
  readonly endsAt: number;
}

export interface ImportedCounters {
  consumersRead: number;
  raisedCount: number;
  /** The first of them. */
  readonly raised: RaisedWindow[];
}

/** Carries over what OBP's own limiter has counted, so that a cut-over gives nobody a fresh month. */
export class CounterImport {
  private isRunning = false;

  constructor(
    private readonly config: ActiveConfig,
    private readonly session: SyncSession | undefined,
    private readonly consumers: Consumers,
    private readonly counters: CounterStore,
    private readonly audit: Audit,
  ) {}

  /** Of every Consumer that OBP lists, unless some are named. */
  async run(named: readonly string[], options: WriteOptions, stop: AbortSignal): Promise<ImportedCounters> {
    const { session } = this;
    if (session === undefined) throw conflict("OBP's counters are read with the obp.sync credential, and none is set");
    if (this.isRunning) throw conflict("an import of OBP's counters is running already");
    this.isRunning = true;
    const result: ImportedCounters = { consumersRead: 0, raisedCount: 0, raised: [] };
    try {
      await forEachGently([...(await this.idsOf(named, session))], async (id) => {
        stop.throwIfAborted();
        const raised = await this.raise(id, await callCounters(session, id), options);
        result.consumersRead++;
        result.raisedCount += raised.length;
        result.raised.push(...raised.slice(0, MAX_SHOWN - result.raised.length));
      });
      return result;
    } catch (error) {
      throw explained(error, options.dryRun ? 0 : result.raisedCount);
    } finally {
      this.isRunning = false;
    }
  }

  private async idsOf(named: readonly string[], session: SyncSession): Promise<Set<string>> {
    if (named.length === 0) return new Set((await listConsumers(session)).keys());
    return new Set(await Promise.all(named.map(async (consumer) => (await this.consumers.find(consumer)).id)));
  }

  private async raise(
    consumerId: string,
    inObp: readonly CarriedWindow[],
    { author, dryRun }: WriteOptions,
  ): Promise<RaisedWindow[]> {
    if (inObp.length === 0) return [];
    const now = Date.now();
    const subject = consumerSubject(consumerId);
    const windows = inObp.map((window) => this.withinCalendar(window, now));
    const had = await (dryRun ? this.countsIn(subject, windows) : this.counters.raise(subject, windows));
    const raised = windows
      .map(({ period, count, resetMs }, at) => ({
        consumerId,
        period: period.name,
        before: had[at] ?? 0,
        after: count,
        endsAt: now + resetMs,
      }))
      .filter(({ before, after }) => after > before);
    if (raised.length > 0 && !dryRun) {
      const counts = (when: "before" | "after"): object =>
        Object.fromEntries(raised.map((window) => [window.period, window[when]]));
      this.audit({ what: "counters", id: consumerId, before: counts("before"), after: counts("after") }, author);
    }
    return raised;
  }

  private async countsIn(subject: string, windows: readonly CarriedWindow[]): Promise<number[]> {
    const { usages } = await this.counters.peek(subject, COUNT_ONLY);
    return windows.map(({ period }) => usages[period.index]?.count ?? 0);
  }

  /** What was used in this month must not be charged to the next. */
  private withinCalendar(window: CarriedWindow, now: number): CarriedWindow {
    const end = this.config.rules.consumer.calendar?.endOf(window.period, now);
    return end === undefined ? window : { ...window, resetMs: Math.min(window.resetMs, end - now) };
  }
}

function explained(error: unknown, raisedCount: number): unknown {
  const cause = causeOf(error);
  if (raisedCount > 0)
    return new ServiceError(
      "incomplete",
      `${cause}. ${raisedCount} windows were raised first; it is safe to run again`,
    );
  return error instanceof ListRefused
    ? new ServiceError(error.status === 404 ? "not_found" : "conflict", cause)
    : error;
}
