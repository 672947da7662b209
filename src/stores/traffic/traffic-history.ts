import { LRUCache } from "lru-cache";
import { STEP_MS, STEPS_KEPT, stepAt, type Traffic, type TrafficStore } from "./traffic-store.js";

/** By then every replica has reported on a step, even one whose clock is a little behind. */
const SETTLED_AFTER_STEPS = 3;

/** Reads the fleet's traffic. Steps that can no longer change are read once. */
export class TrafficHistory {
  private readonly settled = new LRUCache<number, Traffic>({ max: STEPS_KEPT });

  constructor(
    private readonly store: TrafficStore,
    private readonly now: () => number,
  ) {}

  /** The steps that reach into the last `ms`, oldest first. */
  async last(ms: number): Promise<(Traffic & { from: number })[]> {
    const current = stepAt(this.now());
    const steps = [];
    // One at a time, since Check's commands wait behind each.
    for (let step = current - ms / STEP_MS; step <= current; step++) {
      const traffic = this.settled.peek(step) ?? (await this.store.read(step));
      if (step <= current - SETTLED_AFTER_STEPS) this.settled.set(step, traffic);
      steps.push({ ...traffic, from: step * STEP_MS });
    }
    return steps;
  }
}
