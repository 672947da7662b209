import pLimit from "p-limit";
import { addressOf } from "../../base/address.js";
import { type AddressRange, AddressRanges, parseRange } from "../../base/address-ranges.js";
import { forEachInSlices } from "../../base/slices.js";
import type { Penalty, PenaltySource } from "../../policy/penalty.js";

/** Where penalties are kept. A store that cannot answer rejects. */
export interface PenaltyStore {
  /** Changes whenever the penalties do. */
  revision(): Promise<string>;
  /** Expired ones included. */
  all(): Promise<Penalty[]>;
  /** Stores each penalty whose range has none in force, and says of each whether it did. */
  add(penalties: readonly Penalty[], now: number): Promise<boolean[]>;
  /** Says of each range whether it had a penalty in force. */
  remove(ranges: readonly string[], now: number): Promise<boolean[]>;
  /** Deletes the penalties on these ranges, unless newer ones have taken their place. */
  prune(ranges: readonly string[], now: number): Promise<void>;
}

/** This replica's copy of the penalties, so that an address without one costs no call to the store. */
export class PenaltyView implements PenaltySource {
  private revision: string | undefined;
  private byRange = new Map<string, Penalty>();
  private ranges = new AddressRanges<Penalty>();
  private readonly lock = pLimit(1);

  constructor(
    private readonly store: PenaltyStore,
    private readonly now: () => number,
  ) {}

  on(address: string): Penalty | undefined {
    return this.ranges.find(address, this.inForce);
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
    const penalty = this.byRange.get(range);
    return penalty && this.inForce(penalty) ? penalty : undefined;
  }

  /** Soonest expiry first. */
  list(): Penalty[] {
    return [...this.byRange.values()].filter(this.inForce);
  }

  async add(penalties: readonly Penalty[]): Promise<boolean[]> {
    const added = await this.store.add(penalties, this.now());
    await this.refresh();
    return added;
  }

  async remove(ranges: readonly string[]): Promise<boolean[]> {
    const removed = await this.store.remove(ranges, this.now());
    await this.refresh();
    return removed;
  }

  /** One at a time, so that a slow reading cannot replace a newer one. */
  refresh(): Promise<void> {
    return this.lock(() => this.load());
  }

  private async load(): Promise<void> {
    const revision = await this.store.revision();
    if (revision === this.revision) return;
    const stored = await this.store.all();
    const byRange = new Map<string, Penalty>();
    const ranges = new AddressRanges<Penalty>();
    // Sorted here, once, since the console lists them every two seconds.
    const soonestFirst = stored.filter(this.inForce).sort((a, b) => a.expiresAt - b.expiresAt);
    await forEachInSlices(soonestFirst, (penalty) => {
      const range = parseRange(penalty.range);
      if (range === undefined) return;
      byRange.set(penalty.range, penalty);
      ranges.set(range, penalty);
    });
    this.revision = revision;
    this.byRange = byRange;
    this.ranges = ranges;
    const expired = stored.filter((penalty) => !this.inForce(penalty)).map((penalty) => penalty.range);
    if (expired.length > 0) await this.store.prune(expired, this.now());
  }

  private readonly inForce = (penalty: Penalty): boolean => penalty.expiresAt > this.now();
}
