import { addressOf } from "../base/address.js";
import type { AddressRange } from "../base/address-ranges.js";
import { AddressRanges, contains, parseRange, rangeText, rangeToPenalise } from "../base/address-ranges.js";
import type { Problem } from "../base/problems.js";
import { InputError } from "../base/problems.js";
import { forEachInSlices } from "../base/slices.js";
import type { Settings } from "../config/schema.js";
import type { Penalty } from "../policy/penalty.js";
import { BLOCKED } from "../policy/periods.js";
import type { PenaltyView } from "../stores/penalties/penalty-view.js";
import type { Audit, Author, WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { conflict, invalid } from "./service-error.js";

const MAX_PENALTIES = 100_000;
const MAX_OVERLAPS_SHOWN = 100;

export interface PenaltyTerms {
  readonly perMinute: number;
  readonly forMs: number;
  /** Even on a range that holds a trusted proxy. */
  readonly force: boolean;
}

export interface AddedPenalties {
  readonly added: Penalty[];
  /** Those that the ranges had already, which stay as they are. */
  readonly kept: Penalty[];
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

  count(): number {
    return this.view.list().length;
  }

  /** The penalty on exactly this range, in its canonical spelling. */
  named(range: string): Penalty | undefined {
    return this.view.named(range);
  }

  /** Whether an address or network has a penalty of its own, or a wider one refuses all its calls. */
  isPenalised(address: string): boolean {
    return (
      this.named(address) !== undefined || (!address.includes("/") && this.view.on(address)?.perMinute === BLOCKED)
    );
  }

  async add(
    texts: readonly string[],
    { perMinute, forMs, force }: PenaltyTerms,
    { author, dryRun }: WriteOptions,
  ): Promise<AddedPenalties> {
    const { view } = this;
    const createdAt = Date.now();
    const terms = {
      perMinute,
      reason: author.why ?? "",
      createdBy: author.by,
      createdAt,
      expiresAt: createdAt + forMs,
    };
    const ranges = await rangesIn(texts);
    if (!force) await forEachInSlices(ranges, ([text, range]) => spareProxies(text, range, this.config.settings));

    await view.refresh();
    const wanted = [...ranges.keys()]
      .filter((range) => !view.named(range))
      .map((range): Penalty => ({ range, ...terms }));
    if (view.list().length + wanted.length > MAX_PENALTIES) {
      throw conflict(`at most ${MAX_PENALTIES} penalties can be in force; use ranges in place of addresses`);
    }
    const overlapping = await overlaps(view, ranges, perMinute);
    const added = dryRun ? wanted : await this.store(wanted, author);
    for (const { range } of added) ranges.delete(range);
    return { added, kept: [...ranges.keys()].flatMap((range) => view.named(range) ?? []), overlapping };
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

function spareProxies(text: string, range: AddressRange, settings: Settings): void {
  const proxies = [...settings["trust.proxy.peers"], ...settings["trust.certificate.peers"]];
  const proxy = proxies.find((peer) => contains(peer, range) || contains(range, peer));
  if (proxy !== undefined)
    throw conflict(`${text} overlaps the trusted proxy ${rangeText(proxy)}; pass --force if you mean it`);
}
