import { type Ranking, ranked } from "./traffic-store.js";

const MAX_NAMES = 1024;

/**
 * Counts names in bounded memory. When it is full it forgets the smaller half, so a count is never too high, and a name
 * that comes more often than most stays.
 */
export class HeavyHitters {
  private counts = new Map<string, number>();

  count(name: string): void {
    const { counts } = this;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    if (counts.size === MAX_NAMES) this.forgetSmallerHalf();
  }

  top(length: number): Ranking {
    return ranked(this.counts, length);
  }

  private forgetSmallerHalf(): void {
    const median = new Uint32Array([...this.counts.values()]).sort()[MAX_NAMES / 2] ?? 0;
    const kept = new Map<string, number>();
    this.counts.forEach((calls, name) => {
      if (calls > median) kept.set(name, calls);
    });
    this.counts = kept;
  }
}
