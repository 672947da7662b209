import pLimit from "p-limit";
import { addressOf, ipv4Behind } from "../../base/address.js";
import { type AddressRange, AddressRanges, parseRange } from "../../base/address-ranges.js";
import { forEachInSlices } from "../../base/slices.js";
import type { Penalty, PenaltySource } from "../../policy/penalty.js";
import { type Entry, endOf, isPenalty, type PenaltyStore, type Version } from "./penalty-store.js";

export interface LossListener {
  onLoss(): void;
  /** This replica has put back so many penalties. */
  onRestored(count: number): void;
}

/**
 * This replica's copy of the penalties, so that an address without one costs no call to the store. When the store has
 * lost them, the copy is written back.
 */
export class PenaltyView implements PenaltySource {
  private version: Version | undefined;
  /** By range, with the soonest end first. */
  private entries = new Map<string, Entry>();
  private ranges = new AddressRanges<Penalty>();
  private readonly lock = pLimit(1);

  constructor(
    private readonly store: PenaltyStore,
    private readonly listener?: LossListener,
  ) {}

  /** By the store's clock. */
  now(): number {
    return this.store.now();
  }

  on(address: string): Penalty | undefined {
    const own = this.ranges.find(address, this.inForce);
    const ipv4 = ipv4Behind(address);
    const inner = ipv4 === undefined ? undefined : this.ranges.find(ipv4, this.inForce);
    return inner === undefined || (own !== undefined && own.perMinute < inner.perMinute) ? own : inner;
  }

  /** The narrowest penalty that holds all of the range and more. */
  around(range: AddressRange): Penalty | undefined {
    return this.ranges.find(
      addressOf(range),
      (penalty) => this.inForce(penalty) && (parseRange(penalty.range)?.prefix ?? 0) < range.prefix,
    );
  }

  /** The penalty on exactly this range, in its canonical spelling. */
  named(range: string): Penalty | undefined {
    const entry = this.entries.get(range);
    return entry && isPenalty(entry) && this.inForce(entry) ? entry : undefined;
  }

  /** Soonest expiry first. */
  list(): Penalty[] {
    return this.current().filter(isPenalty);
  }

  add(penalties: readonly Penalty[]): Promise<boolean[]> {
    return this.refreshAfter(this.store.add(penalties));
  }

  async put(penalties: readonly Penalty[]): Promise<void> {
    await this.refreshAfter(this.store.put(penalties));
  }

  remove(ranges: readonly string[]): Promise<boolean[]> {
    return this.refreshAfter(this.store.remove(ranges));
  }

  /** One at a time, so that a slow reading cannot replace a newer one. */
  refresh(): Promise<void> {
    return this.lock(() => this.load());
  }

  private async refreshAfter<T>(edit: Promise<T>): Promise<T> {
    const result = await edit;
    await this.refresh();
    return result;
  }

  private async load(): Promise<void> {
    const version = await this.store.version(this.version);
    const lost = this.version !== undefined && version.generation !== this.version.generation;
    if (lost) await this.restore();
    else if (version.edits === this.version?.edits) return;
    const stored = await this.store.all();
    // A loss in the middle of the reading must not cost the copy that can make up for it.
    if ((await this.store.version(version)).generation !== version.generation) return this.load();

    const now = this.now();
    const before = this.list();
    await this.keep(stored.filter((entry) => endOf(entry) > now));
    this.version = version;
    // The previous release lifts a penalty without leaving a tombstone.
    await this.store.repair?.markLifted(before.filter(({ range }) => !this.entries.has(range)));
    await this.store.prune(stored.filter((entry) => endOf(entry) <= now).map(({ range }) => range));
  }

  private async restore(): Promise<void> {
    this.listener?.onLoss();
    const entries = this.current();
    const written = (await this.store.repair?.restore(entries)) ?? [];
    const count = entries.filter((entry, at) => written[at] && isPenalty(entry)).length;
    if (count > 0) this.listener?.onRestored(count);
  }

  private async keep(stored: Entry[]): Promise<void> {
    const entries = new Map<string, Entry>();
    const ranges = new AddressRanges<Penalty>();
    // Sorted here, once, since the console lists them every two seconds.
    stored.sort((a, b) => endOf(a) - endOf(b));
    await forEachInSlices(stored, (entry) => {
      const range = parseRange(entry.range);
      if (range === undefined) return;
      entries.set(entry.range, entry);
      if (isPenalty(entry)) ranges.set(range, entry);
    });
    this.entries = entries;
    this.ranges = ranges;
  }

  private current(): Entry[] {
    const now = this.now();
    return [...this.entries.values()].filter((entry) => endOf(entry) > now);
  }

  private readonly inForce = (penalty: Penalty): boolean => penalty.expiresAt > this.store.now();
}
