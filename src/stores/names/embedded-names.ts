import { LRUCache } from "lru-cache";
import { forEachInSlices } from "../../base/slices.js";
import { MAX_NAMES, type NameStore } from "../../obp/identities/consumer-names.js";

export class EmbeddedNames implements NameStore {
  private readonly names = new LRUCache<string, string>({ max: MAX_NAMES });

  async set(consumerId: string, name: string): Promise<void> {
    this.names.set(consumerId, name);
  }

  async get(consumerIds: readonly string[]): Promise<(string | undefined)[]> {
    return consumerIds.map((id) => this.names.peek(id));
  }

  forEach(visit: (consumerId: string, name: string) => void): Promise<void> {
    return forEachInSlices([...this.names.entries()], ([id, name]) => visit(id, name));
  }
}
