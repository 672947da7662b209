import { LRUCache } from "lru-cache";
import { isEmpty, LIST_LENGTH, merged, STEPS_KEPT, type Traffic, type TrafficStore } from "./traffic-store.js";

const NONE = merged([], 0);

export class EmbeddedTraffic implements TrafficStore {
  private readonly steps = new LRUCache<number, Traffic>({ max: STEPS_KEPT });

  async add(step: number, traffic: Traffic): Promise<void> {
    if (isEmpty(traffic)) return;
    this.steps.set(step, merged([this.steps.peek(step) ?? NONE, traffic], LIST_LENGTH));
  }

  async read(step: number): Promise<Traffic> {
    return this.steps.peek(step) ?? NONE;
  }
}
