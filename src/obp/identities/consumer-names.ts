import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { forEachInSlices } from "../../base/slices.js";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import { HOUR, MONTH } from "../../policy/periods.js";

export const MAX_NAMES = 50_000;
/** Whoever registers an application chooses its name. */
const MAX_NAME_LENGTH = 200;
/** Enough to show that a name is ambiguous. */
const MAX_IDS_PER_NAME = 10;

/** Holds the `MAX_NAMES` names that were set last. A store that cannot answer rejects. */
export interface NameStore {
  set(consumerId: string, name: string): Promise<void>;
  get(consumerIds: readonly string[]): Promise<(string | undefined)[]>;
  forEach(visit: (consumerId: string, name: string) => void): Promise<void>;
}

/**
 * The names that look-ups have given, so that an operator can name a Consumer while OBP is down. While the store is
 * down, those that this replica has noted lately stand in.
 */
export class ConsumerNames {
  private readonly noted = new LRUCache<string, string>({ max: MAX_NAMES, ttl: HOUR.ms });

  constructor(
    private readonly stores: FailOpenStores,
    private readonly byId: NameStore,
  ) {}

  async note(name: string, consumerId: string): Promise<void> {
    // A copy, or the cut would keep the whole name alive.
    const kept = Buffer.from(name.slice(0, MAX_NAME_LENGTH)).toString();
    if (this.noted.get(consumerId) === kept) return;
    this.noted.set(consumerId, kept);
    const ids = new Set([consumerId, ...(await this.idsNamed(name))]);
    await this.stores.set(markFor(name), [...ids].slice(0, MAX_IDS_PER_NAME).join("\n"), MONTH.ms);
    await this.byId.set(consumerId, kept).catch(() => undefined);
  }

  /** In any letter case. Names need not be unique. */
  async idsNamed(name: string): Promise<string[]> {
    return (await this.stores.get(markFor(name)))?.split("\n") ?? [];
  }

  /** With no wait, if a look-up by this replica has given it lately. */
  notedName(consumerId: string): string | undefined {
    return this.noted.peek(consumerId);
  }

  async namesOf(consumerIds: readonly string[]): Promise<(string | undefined)[]> {
    const stored = await this.byId.get(consumerIds).catch(() => []);
    return consumerIds.map((id, at) => stored[at] ?? this.noted.peek(id));
  }

  /** The names, by id, of the Consumers that match. It reads at most `MAX_NAMES` from the store, in slices. */
  async search(matches: (consumerId: string, name: string) => boolean): Promise<Map<string, string>> {
    const found = new Map<string, string>();
    const visit = (id: string, name: string): unknown => matches(id, name) && found.set(id, name);
    await this.byId.forEach(visit).catch(() => forEachInSlices([...this.noted], ([id, name]) => visit(id, name)));
    return found;
  }
}

function markFor(name: string): string {
  return `named:${hash("sha1", name.trim().toLowerCase(), "base64url")}`;
}
