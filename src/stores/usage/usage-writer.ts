import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { withDeadline } from "../../base/deadline.js";
import { iso } from "../../base/instant.js";
import { repeat } from "../../base/loops.js";
import { Outage } from "../../base/outage.js";
import type { Span } from "../../policy/calendar.js";
import { HOUR, SECOND } from "../../policy/periods.js";
import type { Counted, UsageMeter } from "./usage-meter.js";
import { type Loss, type NameSource, refusedIn, type UsageStore } from "./usage-store.js";

/** The pause grows with the rows to be written, so that writing takes a small, even share of the processor. */
const PAUSE = { perRowMs: 5, leastMs: 2 * SECOND.ms, idleMs: 15 * SECOND.ms, mostMs: 45 * SECOND.ms };
/** With the drain before it, this fits into the 30 s that Kubernetes gives a pod. */
const CLOSE_WITHIN_MS = 10 * SECOND.ms;
const MAX_SPANS_KEPT = 200;

/** Moves what the meter has counted to the store. What fails is tried again unchanged, so nothing counts twice. */
export class UsageWriter {
  readonly outage: Outage;
  private readonly id = randomBytes(8).toString("base64url");
  private readonly startedAt: number;
  private readonly lock = pLimit(1);
  private unwritten: (Counted & { readonly until: number }) | undefined;
  private writtenUntil: number | undefined;
  private readonly outages: Span[] = [];
  private readonly losses: Loss[] = [];
  private readonly pauses: Span[] = [];
  private readonly erased: Span[] = [];
  private pausedAt: number | undefined;
  private closing = false;

  constructor(
    private readonly meter: UsageMeter,
    private readonly store: UsageStore,
    private readonly nameOf: NameSource,
    private readonly log: Logger,
    private readonly now: () => number,
  ) {
    this.startedAt = now();
    this.outage = new Outage("Usage history", log);
  }

  /** `keptSince` gives the time before which nothing is kept. */
  start(keptSince: () => number, stop: AbortSignal): void {
    let removedAt = Number.NEGATIVE_INFINITY;
    const step = async (): Promise<void> => {
      if (this.isDue()) await this.flush();
      if (performance.now() - removedAt < HOUR.ms) return;
      removedAt = performance.now();
      // Not awaited, since a shorter retention can mean millions of documents. A failure waits for the next hour.
      void this.store.removeBefore(keptSince()).catch(() => undefined);
    };
    void repeat(SECOND.ms / 2, stop, step, () => undefined);
  }

  /** While the meter is shown no calls, their number must not pass for 0. */
  setPaused(paused: boolean): void {
    this.notePause();
    this.pausedAt = paused ? (this.pausedAt ?? this.now()) : undefined;
  }

  /** Writes all that has been counted. */
  flush(): Promise<void> {
    return this.lock(async () => {
      try {
        if (this.unwritten !== undefined) await this.write();
        await this.write();
        this.outage.ended();
      } catch (error) {
        this.outage.began(error);
        throw error;
      }
    });
  }

  /** For a reader, who must not be able to make a busy replica write all the time. */
  async flushIfSmall(): Promise<void> {
    if (this.meter.size * PAUSE.perRowMs <= PAUSE.leastMs && this.lock.pendingCount === 0) await this.flush();
  }

  /** Call it after the last Check. Never rejects. */
  async close(withinMs = CLOSE_WITHIN_MS): Promise<void> {
    this.closing = true;
    this.meter.releaseAll();
    // With no call to lose, a store that is down is not worth waiting for.
    const hasCalls = this.meter.size > 0 || Boolean(this.unwritten?.batches.length);
    let late = false;
    const written = async (): Promise<void> => {
      while (
        !late &&
        !(await this.flush().then(
          () => true,
          () => !hasCalls,
        ))
      )
        await sleep(SECOND.ms / 4);
    };
    await withDeadline(written(), hasCalls ? withinMs : SECOND.ms, () => {
      late = true;
    });
    const rows = [...(this.unwritten?.batches ?? []), ...this.meter.take().batches].flatMap((batch) => batch.rows);
    const calls = rows.reduce((sum, row) => sum + row.served + refusedIn(row), 0);
    if (calls > 0) this.logLoss({ start: this.writtenUntil ?? this.startedAt, end: this.now(), calls });
  }

  private isDue(): boolean {
    if (this.writtenUntil === undefined || this.unwritten !== undefined) return true;
    const { size } = this.meter;
    const pauseMs = size === 0 ? PAUSE.idleMs : Math.min(Math.max(size * PAUSE.perRowMs, PAUSE.leastMs), PAUSE.mostMs);
    // The clock may have been set back.
    return Math.abs(this.now() - this.writtenUntil) >= pauseMs;
  }

  private async write(): Promise<void> {
    const { id, store, startedAt, outages, pauses, losses, erased } = this;
    this.notePause();
    const stopped = this.closing && this.unwritten === undefined;
    if (this.unwritten === undefined) {
      this.unwritten = { ...this.meter.take(), until: this.now() };
      if (this.unwritten.loss !== undefined) this.noteLoss(this.unwritten.loss);
    } else {
      extend(outages, { start: this.writtenUntil ?? startedAt, end: this.now() });
    }
    const { batches, spells, until } = this.unwritten;
    for (const batch of [...batches]) {
      await store.add(id, batch, this.nameOf);
      batches.shift();
    }
    await store.saveSpells(id, spells);
    const writer = { id, startedAt, writtenUntil: until, stopped, outages, pauses, losses, erased };
    const storedUntil = (await store.saveWriter(writer)) ?? startedAt;
    if (storedUntil < (this.writtenUntil ?? storedUntil)) {
      extend(erased, { start: storedUntil, end: until });
      await store.saveWriter(writer);
    }
    this.writtenUntil = until;
    this.unwritten = undefined;
  }

  private notePause(): void {
    if (this.pausedAt !== undefined) extend(this.pauses, { start: this.pausedAt, end: this.now() });
  }

  private noteLoss(loss: Loss): void {
    this.logLoss(loss);
    // When the list is full its last entry grows, so that every loss is still said.
    const last = this.losses.length < MAX_SPANS_KEPT ? undefined : this.losses.pop();
    this.losses.push(last === undefined ? loss : { start: last.start, end: loss.end, calls: last.calls + loss.calls });
  }

  private logLoss({ start, end, calls }: Loss): void {
    this.log.error(
      { event: "usage_lost", from: iso(start), to: iso(end), calls },
      `up to ${calls} calls are missing from the usage history`,
    );
  }
}

/** A span that is still going on replaces its earlier self. */
function extend(spans: Span[], span: Span): void {
  if (spans.at(-1)?.start === span.start) spans.pop();
  if (spans.push(span) > MAX_SPANS_KEPT) spans.shift();
}
