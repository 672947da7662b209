import type { Span } from "../../policy/calendar.js";
import { MINUTE } from "../../policy/periods.js";
import type { Writer } from "./usage-store.js";

/** A running replica writes at least this often, so a crash takes no more with it. */
export const WRITES_WITHIN_MS = MINUTE.ms;

/** A time for which the history may lack calls. */
export interface Gap extends Span {
  /**
   * `expired`: it is older than what is kept. `unrecorded`: no replica was keeping usage. `unwritten`: one fell
   * silent. `lost`: one could not count the calls. `off`: that was one's mode. `erased`: the store went back in time.
   */
  readonly cause: "expired" | "unrecorded" | "unwritten" | "lost" | "off" | "erased";
  /** How many calls are missing, where that is known. */
  readonly calls?: number;
}

export function overlap(a: Span, b: Span): boolean {
  return a.start < b.end && b.start < a.end;
}

/** The gaps that reach into `span`, oldest first. */
export function gapsIn(span: Span, writers: readonly Writer[], now: number): Gap[] {
  const outages = writers.flatMap((writer) => writer.outages).sort((a, b) => a.start - b.start);
  const gaps = writers.flatMap(({ losses, pauses, erased }): Gap[] => [
    ...losses.map((loss): Gap => ({ ...loss, cause: "lost" })),
    ...pauses.map((pause): Gap => ({ ...pause, cause: "off" })),
    ...erased.map((span): Gap => ({ ...span, cause: "erased" })),
  ]);
  let coveredUntil = span.start;
  for (const writer of writers.toSorted((a, b) => a.startedAt - b.startedAt)) {
    const { startedAt, writtenUntil, stopped } = writer;
    if (startedAt > coveredUntil) gaps.push({ start: coveredUntil, end: startedAt, cause: "unrecorded" });
    let end = stopped ? writtenUntil : writtenUntil + WRITES_WITHIN_MS;
    if (!stopped && !isRunning(writer, now)) {
      // If the others could not write either, it may have gone on counting for as long as that lasted.
      for (const outage of outages) if (outage.start <= end) end = Math.max(end, outage.end);
      gaps.push({ start: writtenUntil, end, cause: "unwritten" });
    }
    coveredUntil = Math.max(coveredUntil, end);
  }
  const end = Math.min(span.end, now);
  if (coveredUntil < end) gaps.push({ start: coveredUntil, end, cause: "unrecorded" });
  return gaps.filter((gap) => overlap(gap, span)).sort((a, b) => a.start - b.start);
}

/** Later calls may still be waiting in a replica's memory. */
export function writtenUntil(writers: readonly Writer[], now: number): number {
  return writers.reduce((until, each) => (isRunning(each, now) ? Math.min(until, each.writtenUntil) : until), now);
}

function isRunning({ stopped, writtenUntil }: Writer, now: number): boolean {
  return !stopped && now - writtenUntil <= WRITES_WITHIN_MS;
}
