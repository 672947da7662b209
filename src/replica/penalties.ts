import pLimit from "p-limit";
import { addressOf } from "../base/address.js";
import type { AddressRange } from "../base/address-ranges.js";
import { AddressRanges, contains, networkOf, parseRange, rangeText, rangeToPenalise } from "../base/address-ranges.js";
import type { Problem } from "../base/problems.js";
import { InputError } from "../base/problems.js";
import { forEachInSlices } from "../base/slices.js";
import type { Penalty } from "../policy/penalty.js";
import { BLOCKED, SECOND } from "../policy/periods.js";
import type { PenaltyView } from "../stores/penalties/penalty-view.js";
import type { Audit, Author, WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { ForceNeeded, type RiskyRange, riskOf } from "./penalty-risks.js";
import { conflict, invalid } from "./service-error.js";

const MAX_PENALTIES = 100_000;
const MAX_OVERLAPS_SHOWN = 100;

export interface PenaltyTerms {
  readonly perMinute: number;
  readonly forMs: number;
  /** Even on a risky range. */
  readonly force: boolean;
  /** Even where that loosens or shortens the penalty that a range has. */
  readonly replace: boolean;
}

export interface RangesToPenalise {
  /** A risky one among these fails the whole request. */
  readonly named: readonly string[];
  /** A risky one among these is skipped. */
  readonly listed: readonly string[];
}

export interface AddedPenalties {
  readonly added: Penalty[];
  /** Tightened, renewed or replaced, as they now are. */
  readonly changed: Penalty[];
  /** Those that the new terms would loosen or shorten, which stay as they are. */
  readonly kept: Penalty[];
  readonly skipped: RiskyRange[];
  readonly overlapping: Penalty[];
}

export interface RemovedPenalties {
  readonly removed: Penalty[];
  readonly notFound: string[];
  /** Penalties on wider ranges, which still hold those that were named. */
  readonly stillCoveredBy: Penalty[];
}

/** Reads and changes the IP penalties. Each change is audited. */
export class Penalties {
  /** So that the second of a double click finds what the first has added. */
  private readonly lock = pLimit(1);

  constructor(
    private readonly config: ActiveConfig,
    private readonly view: PenaltyView,
    private readonly audit: Audit,
  ) {}

  /** Soonest expiry first. While Redis is down, this replica's copy is what is in force. */
  async list(): Promise<Penalty[]> {
    await this.view.refresh().catch(() => undefined);
    return this.view.list();
  }

  /**
   * The penalties that hold this address or range, narrowest first. Then those inside it, and those whose range or
   * reason holds the text.
   */
  async search(text: string): Promise<Penalty[]> {
    const all = await this.list();
    const sought = text.trim().toLowerCase();
    if (sought === "") return all;
    const range = parseRange(sought);
    const found = new Set(range && this.holding(range));
    const isInside = (penalty: Penalty): boolean => {
      const inner = range && range.prefix < range.width ? parseRange(penalty.range) : undefined;
      return range !== undefined && inner !== undefined && contains(range, inner);
    };
    await forEachInSlices(all, (penalty) => {
      if (penalty.range.includes(sought) || penalty.reason.toLowerCase().includes(sought) || isInside(penalty))
        found.add(penalty);
    });
    return [...found];
  }

  /** By the clock that penalties expire by, which is Redis's. */
  now(): number {
    return this.view.now();
  }

  count(): number {
    return this.view.list().length;
  }

  /** The penalty on exactly this range, in its canonical spelling. */
  named(range: string): Penalty | undefined {
    return this.view.named(range);
  }

  /** Whether an address or network has a penalty of its own, or a wider one refuses all its calls. */
  isPenalised(address: string): boolean {
    const range = parseRange(address);
    return this.named(address) !== undefined || (range !== undefined && this.view.around(range)?.perMinute === BLOCKED);
  }

  async add({ named, listed }: RangesToPenalise, terms: PenaltyTerms, options: WriteOptions): Promise<AddedPenalties> {
    const ranges = await rangesIn([...named, ...listed]);
    const skipped: RiskyRange[] = [];
    await forEachInSlices(terms.force ? [] : ranges, ([text, range]) => {
      const risk = riskOf(range, this.config.settings);
      if (risk !== undefined) skipped.push({ range: text, risk });
    });
    if (skipped.length > 0 && named.length > 0) {
      const required = await rangesIn(named);
      const refused = skipped.filter(({ range }) => required.has(range));
      if (refused.length > 0) throw new ForceNeeded(refused);
    }
    for (const { range } of skipped) ranges.delete(range);
    return { ...(await this.lock(() => this.apply(ranges, terms, options))), skipped };
  }

  /** Stores them as they are, and gives those that were added: a range that has a penalty keeps it. */
  async store(penalties: readonly Penalty[], author: Author): Promise<Penalty[]> {
    const results = await this.view.add(penalties);
    const added = penalties.filter((_, at) => results[at]);
    await forEachInSlices(added, (after) =>
      this.audit({ what: "penalty", id: after.range, before: null, after }, author),
    );
    return added;
  }

  async remove(texts: readonly string[], { author, dryRun }: WriteOptions): Promise<RemovedPenalties> {
    const { view } = this;
    const ranges = await rangesIn(texts);
    const names = [...ranges.keys()];
    await view.refresh();
    const had = names.map((range) => view.named(range));
    const results = dryRun ? had : await view.remove(names);
    const removed = had.flatMap((penalty, at) => (results[at] && penalty) || []);
    if (!dryRun) {
      await forEachInSlices(removed, (before) =>
        this.audit({ what: "penalty", id: before.range, before, after: null }, author),
      );
    }
    const wider = new Set<Penalty>();
    await forEachInSlices(ranges.values(), (range) => {
      const covering = view.around(range);
      if (covering !== undefined && !ranges.has(covering.range)) wider.add(covering);
    });
    for (const { range } of removed) ranges.delete(range);
    return { removed, notFound: [...ranges.keys()], stillCoveredBy: [...wider] };
  }

  private async apply(
    ranges: ReadonlyMap<string, AddressRange>,
    { perMinute, forMs, replace }: PenaltyTerms,
    { author, dryRun }: WriteOptions,
  ): Promise<Omit<AddedPenalties, "skipped">> {
    const { view } = this;
    await view.refresh();
    const createdAt = view.now();
    const terms = {
      perMinute,
      reason: author.why ?? "",
      createdBy: author.by,
      createdAt,
      expiresAt: createdAt + forMs,
    };
    const [added, changed, kept]: [Penalty[], Penalty[], Penalty[]] = [[], [], []];
    const before = new Map<string, Penalty>();
    await forEachInSlices(ranges.keys(), (range) => {
      const [old, wanted] = [view.named(range), { range, ...terms }];
      if (old === undefined) added.push(wanted);
      else if (!replace && relaxes(wanted, old)) kept.push(old);
      else {
        before.set(range, old);
        // The same `createdAt` means the same counter, so a change gives the address no fresh minute.
        changed.push({ ...wanted, reason: wanted.reason || old.reason, createdAt: old.createdAt, inObp: old.inObp });
      }
    });
    if (added.length > 0 && view.list().length + added.length > MAX_PENALTIES) {
      throw conflict(`at most ${MAX_PENALTIES} penalties can be in force; use ranges in place of addresses`);
    }
    const overlapping = await overlaps(view, ranges, perMinute);
    if (!dryRun) {
      const written = [...added, ...changed];
      await view.put(written);
      await forEachInSlices(written, (after) =>
        this.audit({ what: "penalty", id: after.range, before: before.get(after.range), after }, author),
      );
    }
    return { added, changed, kept, overlapping: overlapping.filter(({ range }) => !before.has(range)) };
  }

  /** Narrowest first. */
  private *holding(range: AddressRange): Generator<Penalty> {
    for (let prefix = range.prefix; prefix >= 0; prefix--) {
      const penalty = this.named(rangeText(networkOf(addressOf(range), prefix)));
      if (penalty !== undefined) yield penalty;
    }
  }
}

/** Two replicas read Redis's clock a moment apart, so a repeated request can seem to end a little sooner. */
function relaxes(wanted: Penalty, old: Penalty): boolean {
  if (wanted.perMinute !== old.perMinute) return wanted.perMinute > old.perMinute;
  return wanted.expiresAt < old.expiresAt - SECOND.ms;
}

/** By canonical spelling. Throws unless every one can be read. */
async function rangesIn(texts: readonly string[]): Promise<Map<string, AddressRange>> {
  if (texts.length === 0 || texts.length > MAX_PENALTIES)
    throw invalid(`name from 1 to ${MAX_PENALTIES} addresses or ranges`);
  const ranges = new Map<string, AddressRange>();
  const problems: Problem[] = [];
  await forEachInSlices(texts, (text) => {
    const range = rangeToPenalise(text);
    if (typeof range === "string") problems.push({ where: text.slice(0, 80), message: range });
    else ranges.set(rangeText(range), range);
  });
  if (problems.length > 0) throw invalid(new InputError(problems).message);
  return ranges;
}

/** The longest prefix wins, so a new penalty can loosen a wider one, or fail to tighten a narrower one. */
async function overlaps(
  view: PenaltyView,
  ranges: ReadonlyMap<string, AddressRange>,
  perMinute: number,
): Promise<Penalty[]> {
  const found = new Set<Penalty>();
  const added = new AddressRanges<AddressRange>();
  await forEachInSlices(ranges.values(), (range) => {
    added.set(range, range);
    const wider = view.around(range);
    if (wider !== undefined && wider.perMinute < perMinute) found.add(wider);
  });
  await forEachInSlices(view.list(), (old) => {
    const range = old.perMinute > perMinute ? parseRange(old.range) : undefined;
    if (range && added.find(addressOf(range), ({ prefix }) => prefix < range.prefix)) found.add(old);
  });
  return [...found].slice(0, MAX_OVERLAPS_SHOWN);
}
