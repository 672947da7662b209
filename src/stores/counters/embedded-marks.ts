import { LRUCache } from "lru-cache";
import type { Marks } from "../../policy/counting.js";

const MAX_MARKS = 200_000;

export class EmbeddedMarks implements Marks {
  private readonly marks = new LRUCache<string, { value: string; expiresAt: number }>({ max: MAX_MARKS });

  constructor(private readonly now: () => number) {}

  async get(key: string): Promise<string | undefined> {
    return this.unexpired(key);
  }

  async set(key: string, value: string, ttlMs: number): Promise<void> {
    this.marks.set(key, { value, expiresAt: this.now() + ttlMs });
  }

  async swap(key: string, value: string, ttlMs: number): Promise<string | undefined> {
    const old = this.unexpired(key);
    await this.set(key, value, ttlMs);
    return old;
  }

  async claim(key: string, ttlMs: number): Promise<boolean> {
    if (this.unexpired(key) !== undefined) return false;
    await this.set(key, "1", ttlMs);
    return true;
  }

  async clear(key: string): Promise<void> {
    this.marks.delete(key);
  }

  private unexpired(key: string): string | undefined {
    const mark = this.marks.get(key);
    return mark !== undefined && mark.expiresAt > this.now() ? mark.value : undefined;
  }
}
