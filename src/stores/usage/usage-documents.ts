// The usage history as MongoDB holds it. A stored format: docs/usage.md describes it.
import { iso } from "../../base/instant.js";
import type { Span } from "../../policy/calendar.js";
import { MINUTE, type PeriodName } from "../../policy/periods.js";
import type { Limiter } from "../../policy/verdict.js";
import type { Batch, Counts, Row, Spell, SpellPart, StoredDay, Writer } from "./usage-store.js";

/** A count of 0 is left out. */
interface CountsDocument {
  served?: number;
  /** What the calls cost beyond 1 each. */
  extra_cost?: number;
  warned?: number;
  refused?: Record<string, number>;
}

export interface DayDocument {
  /** It begins with the day, so that the documents being written lie together, and so do those to be removed. */
  _id: string;
  consumer_id: string;
  consumer_name?: string;
  group: string;
  day: Date;
  time_zone: string;
  total: CountsDocument;
  /** By the minutes from the start of the day to the start of the hour. */
  hours?: Record<string, CountsDocument>;
  /** By writer, the number of the last batch that was added. */
  batches: Record<string, number>;
}

export interface SpellDocument {
  _id: string;
  consumer_id: string;
  limiter: Limiter;
  within: string;
  period: PeriodName;
  limit: number;
  from: Date;
  to: Date;
  until: Date;
  calls: number;
}

interface SpanDocument {
  from: Date;
  to: Date;
}

export interface WriterDocument {
  _id: string;
  started_at: Date;
  written_until: Date;
  stopped: boolean;
  outages: SpanDocument[];
  pauses: SpanDocument[];
  losses: (SpanDocument & { calls: number })[];
  erased: SpanDocument[];
}

/** A statement of MongoDB's `update` command. */
export interface Update {
  readonly q: object;
  readonly u: object;
  readonly upsert: boolean;
}

const MAX_NAME_LENGTH = 255;

export function dayPrefix(day: number): string {
  return `${iso(day).slice(0, 16)}Z`;
}

/** Makes the updates for a batch's rows. Each matches no document that has had the batch already. */
export function dayUpdater(writerId: string, batch: Batch): (row: Row, name: string | undefined) => Update {
  const { number, timeZone } = batch;
  const prefix = `${dayPrefix(batch.day)} ${timeZone}`;
  const day = new Date(batch.day);
  const hour = `hours.${(batch.hour - batch.day) / MINUTE.ms}`;
  const hourServed = `${hour}.served`;
  const lastBatch = `batches.${writerId}`;
  const notYetAdded = { $not: { $gte: number } };
  return ({ consumerId, group, served, cost, warned, refused }, name) => {
    const $inc: Record<string, number> = {};
    const add = (field: string, count: number): void => {
      $inc[`total.${field}`] = $inc[`${hour}.${field}`] = count;
    };
    if (served > 0) $inc["total.served"] = $inc[hourServed] = served;
    if (cost !== served) add("extra_cost", cost - served);
    if (warned > 0) add("warned", warned);
    for (const limit in refused) add(`refused.${limit}`, refused[limit] ?? 0);
    const $set: Record<string, unknown> = { consumer_id: consumerId, group, day, time_zone: timeZone };
    $set[lastBatch] = number;
    if (name !== undefined) $set.consumer_name = name.slice(0, MAX_NAME_LENGTH);
    const filter: Record<string, unknown> = { _id: `${prefix} ${group} ${consumerId}` };
    filter[lastBatch] = notYetAdded;
    return { q: filter, u: { $inc, $set }, upsert: true };
  };
}

export function storedDayOf({ consumer_id, consumer_name, group, day, total, hours }: DayDocument): StoredDay {
  const start = day.getTime();
  const counts: StoredDay["counts"] =
    hours === undefined
      ? [[start, countsOf(total)]]
      : Object.entries(hours).map(([minutes, hour]) => [start + Number(minutes) * MINUTE.ms, countsOf(hour)]);
  return { consumerId: consumer_id, consumerName: consumer_name, group, counts };
}

function countsOf({ served = 0, extra_cost = 0, warned = 0, refused }: CountsDocument): Counts {
  return { served, cost: served + extra_cost, warned, refused };
}

/** A part only grows, so a write that arrives late changes nothing. */
export function spellUpdate(writerId: string, part: SpellPart): Update {
  const { consumerId, limiter, within, period, limit, from, to, until, calls } = part;
  const update = {
    $set: { consumer_id: consumerId, limiter, within, period, limit },
    $min: { from: new Date(from) },
    $max: { to: new Date(to), until: new Date(until), calls },
  };
  return { q: { _id: `${writerId} ${part.number}` }, u: update, upsert: true };
}

export function spellOf({ _id, consumer_id, from, to, until, ...rest }: SpellDocument): Spell {
  return { ...rest, consumerId: consumer_id, from: from.getTime(), to: to.getTime(), until: until.getTime() };
}

export function writerDocument(writer: Writer): WriterDocument {
  const dated = ({ start, end }: Span): SpanDocument => ({ from: new Date(start), to: new Date(end) });
  return {
    _id: writer.id,
    started_at: new Date(writer.startedAt),
    written_until: new Date(writer.writtenUntil),
    stopped: writer.stopped,
    outages: writer.outages.map(dated),
    pauses: writer.pauses.map(dated),
    erased: writer.erased.map(dated),
    losses: writer.losses.map((loss) => ({ ...dated(loss), calls: loss.calls })),
  };
}

export function writerOf(document: WriterDocument): Writer {
  const spanOf = ({ from, to }: SpanDocument): Span => ({ start: from.getTime(), end: to.getTime() });
  return {
    id: document._id,
    startedAt: document.started_at.getTime(),
    writtenUntil: document.written_until.getTime(),
    stopped: document.stopped,
    outages: document.outages.map(spanOf),
    pauses: document.pauses.map(spanOf),
    erased: document.erased.map(spanOf),
    losses: document.losses.map((loss) => ({ ...spanOf(loss), calls: loss.calls })),
  };
}
