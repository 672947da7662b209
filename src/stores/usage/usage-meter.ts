import type { Calendar, Span } from "../../policy/calendar.js";
import type { Call, Route } from "../../policy/call.js";
import type { Identity } from "../../policy/identity.js";
import { DAY, HOUR } from "../../policy/periods.js";
import type { Verdict } from "../../policy/verdict.js";
import { SpellTracker } from "./spells.js";
import { addRefused, type Batch, type Loss, NONE, type Row, type SpellPart } from "./usage-store.js";

/** Rows and spells that wait to be written: a day of 10,000 Consumers that call in every hour. */
const MAX_WAITING = 250_000;
const MAX_HELD = 50_000;

/** What was counted since the last time. */
export interface Counted {
  readonly batches: Batch[];
  readonly spells: readonly SpellPart[];
  readonly loss: Loss | undefined;
}

/** A call without its credential, for as long as its Consumer may yet be named. */
interface HeldCall {
  readonly route: Route;
  readonly verdict: Verdict;
  readonly warned: boolean;
  readonly at: number;
}

class HourRows {
  readonly span: Span;
  readonly rows: Row[] = [];
  /** Most calls are in no group, and are spared a second look-up. */
  private readonly ungrouped = new Map<string, Row>();
  private readonly groups = new Map([[NONE, this.ungrouped]]);

  constructor(
    readonly calendar: Calendar,
    at: number,
  ) {
    this.span = calendar.spanOf(HOUR, at);
  }

  holds(at: number): boolean {
    return at >= this.span.start && at < this.span.end;
  }

  find(consumerId: string, group: string | undefined): Row | undefined {
    return (group === undefined ? this.ungrouped : this.groups.get(group))?.get(consumerId);
  }

  add(consumerId: string, group = NONE): Row {
    const row = { consumerId, group, served: 0, cost: 0, warned: 0, refused: undefined };
    this.groups.set(group, (this.groups.get(group) ?? new Map()).set(consumerId, row));
    this.rows.push(row);
    return row;
  }
}

/** Counts this replica's calls in plain numbers, by Consumer, group and hour. */
export class UsageMeter {
  /** Calls that could not be counted, since the start. */
  lost = 0;
  private hours: HourRows[] = [];
  private rows = 0;
  private batches = 0;
  private loss: Loss | undefined;
  private readonly spells = new SpellTracker();
  private readonly held = new Set<HeldCall>();

  constructor(
    private readonly calendar: () => Calendar,
    private readonly now: () => number,
    private readonly maxWaiting = MAX_WAITING,
  ) {}

  /** How many writes it would take to store what has been counted. */
  get size(): number {
    return this.rows + this.spells.size;
  }

  count({ route, findings }: Call, verdict: Verdict): void {
    const { caller } = findings;
    const warned = findings.shadowTrip !== undefined;
    if (caller?.kind === "unknown" && caller.late !== undefined && this.held.size < MAX_HELD) {
      const call = { route, verdict, warned, at: this.now() };
      this.held.add(call);
      void caller.late.then((identity) => this.release(call, identity));
    } else {
      this.add(consumerIdOf(caller), route, verdict, warned, this.now());
    }
  }

  /** For a call that was served, but of which too little is known. */
  lose(at = this.now()): void {
    const { start = at, end = at, calls = 0 } = this.loss ?? {};
    this.loss = { start: Math.min(start, at), end: Math.max(end, at + 1), calls: calls + 1 };
    this.lost++;
  }

  /** Stops waiting for names. */
  releaseAll(): void {
    for (const call of this.held) this.release(call, undefined);
  }

  take(): Counted {
    const batches = this.hours.map(({ calendar, span, rows }) => ({
      number: ++this.batches,
      timeZone: calendar.timeZone,
      day: calendar.spanOf(DAY, span.start).start,
      hour: span.start,
      rows,
    }));
    const { loss } = this;
    this.hours = [];
    this.rows = 0;
    this.loss = undefined;
    return { batches, spells: this.spells.take(), loss };
  }

  private release(call: HeldCall, identity: Identity | undefined): void {
    if (this.held.delete(call)) this.add(consumerIdOf(identity), call.route, call.verdict, call.warned, call.at);
  }

  private add(consumerId: string, { group, cost = 1 }: Route, verdict: Verdict, warned: boolean, at: number): void {
    const hour = this.hourAt(at);
    let row = hour.find(consumerId, group);
    if ((row === undefined || verdict.kind === "refused") && this.size >= this.maxWaiting) {
      this.lose(at);
      return;
    }
    if (row === undefined) {
      row = hour.add(consumerId, group);
      this.rows++;
    }
    if (verdict.kind === "refused") {
      addRefused(row, `${verdict.limiter}/${verdict.shown.window.period.name}`, 1);
      this.spells.count(consumerId, verdict, at);
    } else {
      row.served++;
      row.cost += cost;
      if (warned) row.warned++;
    }
  }

  private hourAt(at: number): HourRows {
    const latest = this.hours[this.hours.length - 1];
    if (latest?.holds(at)) return latest;
    const earlier = this.hours.find((hour) => hour.holds(at));
    if (earlier !== undefined) return earlier;
    const hour = new HourRows(this.calendar(), at);
    this.hours.push(hour);
    return hour;
  }
}

function consumerIdOf(identity: Identity | undefined): string {
  return identity?.kind === "consumer" ? identity.consumerId : NONE;
}
