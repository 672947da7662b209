import { forEachInSlices } from "../base/slices.js";
import type { ConsumerNames } from "../obp/identities/consumer-names.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { Consumers } from "./consumers.js";

export interface NamedConsumer {
  readonly consumerId: string;
  readonly consumerName: string | undefined;
  readonly hasRecords: boolean;
}

/** The Consumers that the limiter knows of, from their records and from look-ups. OBP need not be up. */
export class ConsumerSearch {
  constructor(
    private readonly consumers: Consumers,
    private readonly records: RecordSync,
    private readonly names: ConsumerNames,
  ) {}

  /** By id. A record's name comes before a looked-up one. */
  async namesOf(consumerIds: readonly string[]): Promise<Map<string, string | undefined>> {
    const lookedUp = await this.names.namesOf(consumerIds);
    return new Map(consumerIds.map((id, at) => [id, this.consumers.nameOf(id) ?? lookedUp[at]]));
  }

  /** Those whose name holds the text, or whose id starts with it, in any letter case. Whole matches come first. */
  async search(text: string, limit: number): Promise<{ consumers: NamedConsumer[]; total: number }> {
    const sought = folded(text.trim());
    const matches = (id: string, name = ""): boolean => folded(name).includes(sought) || folded(id).startsWith(sought);
    const found: Map<string, string | undefined> = await this.names.search(matches);
    const { view } = this.records.store;
    await forEachInSlices(view, ({ consumerId, consumerName }) => {
      if (matches(consumerId, consumerName)) found.set(consumerId, consumerName ?? found.get(consumerId));
    });

    const [whole, starting, others]: [string[], string[], string[]] = [[], [], []];
    await forEachInSlices(found, ([id, name = ""]) => {
      if (folded(id) === sought || (name !== "" && folded(name) === sought)) whole.push(id);
      else (folded(name).startsWith(sought) ? starting : others).push(id);
    });
    const names = await this.namesOf([...whole, ...starting, ...others].slice(0, limit));
    const consumers = Array.from(names, ([consumerId, consumerName]) => ({
      consumerId,
      consumerName,
      hasRecords: Boolean(view.of(consumerId)?.length),
    }));
    return { consumers, total: found.size };
  }
}

function folded(text: string): string {
  return text.normalize().toLowerCase();
}
