import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import { DAY, MONTH } from "../../policy/periods.js";

/** Enough to show that a name is ambiguous. */
const MAX_IDS_PER_NAME = 10;

/** The names that look-ups have given, so that an operator can name a Consumer while OBP is down. */
export class ConsumerNames {
  private readonly noted = new LRUCache<string, true>({ max: 50_000, ttl: DAY.ms });

  constructor(private readonly stores: FailOpenStores) {}

  async note(name: string, consumerId: string): Promise<void> {
    if (this.noted.has(consumerId)) return;
    this.noted.set(consumerId, true);
    const ids = new Set([consumerId, ...(await this.idsNamed(name))]);
    await this.stores.set(markFor(name), [...ids].slice(0, MAX_IDS_PER_NAME).join("\n"), MONTH.ms);
  }

  /** In any letter case. Names need not be unique. */
  async idsNamed(name: string): Promise<string[]> {
    return (await this.stores.get(markFor(name)))?.split("\n") ?? [];
  }
}

function markFor(name: string): string {
  return `named:${hash("sha1", name.trim().toLowerCase(), "base64url")}`;
}
