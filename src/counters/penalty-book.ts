import { AddressRanges, parseRange } from "../caller/address-ranges.js";
import type { Penalties, Penalty } from "../policy/penalty.js";

export const MAX_PENALTIES = 100_000;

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
export class PenaltyBook implements Penalties {
  private revision: string | undefined;
  private penalties: readonly Penalty[] = [];
  private ranges = new AddressRanges<Penalty>();
  private refreshed: Promise<void> = Promise.resolve();

  constructor(
    private readonly store: PenaltyStore,
    private readonly now: () => number,
  ) {}

  on(address: string): Penalty | undefined {
    return this.ranges.find(address, this.inForce);
  }

  /** Soonest expiry first. */
  async list(): Promise<Penalty[]> {
    await this.refresh();
    return this.penalties.filter(this.inForce).sort((a, b) => a.expiresAt - b.expiresAt);
  }

  async add(penalties: readonly Penalty[]): Promise<boolean[]> {
    if (this.penalties.filter(this.inForce).length + penalties.length > MAX_PENALTIES) {
      throw new RangeError(`at most ${MAX_PENALTIES} penalties can be in force; use ranges in place of addresses`);
    }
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
    const load = (): Promise<void> => this.load();
    this.refreshed = this.refreshed.then(load, load);
    return this.refreshed;
  }

  private async load(): Promise<void> {
    const revision = await this.store.revision();
    if (revision === this.revision) return;
    const stored = await this.store.all();
    this.revision = revision;
    this.penalties = stored.filter(this.inForce);
    this.ranges = new AddressRanges();
    for (const penalty of this.penalties) {
      const range = parseRange(penalty.range);
      if (range !== undefined) this.ranges.set(range, penalty);
    }
    const expired = stored.filter((penalty) => !this.inForce(penalty)).map((penalty) => penalty.range);
    if (expired.length > 0) await this.store.prune(expired, this.now());
  }

  private readonly inForce = (penalty: Penalty): boolean => penalty.expiresAt > this.now();
}
