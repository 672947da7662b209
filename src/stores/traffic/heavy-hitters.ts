import { type Ranking, ranked } from "./traffic-store.js";

const MAX_NAMES = 1024;

/**
 * Counts names in bounded memory. When it is full it forgets the smaller half, so a count is never too high, and a name
 * that comes more often than most stays.
 */
export class HeavyHitters {
  private counts = new Map<string, number>();
  /** The counts as they were each time it was full, and the count up to which they were forgotten. */
  private readonly overflows: [counts: Map<string, number>, forgottenUpTo: number][] = [];

  /** It keeps, for `all`, what it forgets the first `maxOverflows` times. */
  constructor(private readonly maxOverflows = 0) {}

  count(name: string, calls = 1): void {
    const { counts } = this;
    counts.set(name, (counts.get(name) ?? 0) + calls);
    if (counts.size === MAX_NAMES) this.forgetSmallerHalf();
  }

  top(length: number): Ranking {
    return ranked(this.counts, length);
  }

  /** The top, which then starts again from nothing. */
  take(length: number): Ranking {
    const top = this.top(length);
    for (const [name] of top) this.counts.delete(name);
    return top;
  }

  /** Each call is in at most one entry. A name may be in several. */
  *all(): Generator<readonly [name: string, calls: number]> {
    yield* this.counts;
    for (const [counts, forgottenUpTo] of this.overflows)
      for (const entry of counts) if (entry[1] <= forgottenUpTo) yield entry;
  }

  private forgetSmallerHalf(): void {
    const median = new Uint32Array([...this.counts.values()]).sort()[MAX_NAMES / 2] ?? 0;
    const kept = new Map<string, number>();
    this.counts.forEach((calls, name) => {
      if (calls > median) kept.set(name, calls);
    });
    if (this.overflows.length < this.maxOverflows) this.overflows.push([this.counts, median]);
    this.counts = kept;
  }
}
