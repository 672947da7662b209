import { setImmediate } from "node:timers/promises";
import type { Marks } from "../../policy/counting.js";
import type { RedisConnection } from "../redis/connection.js";

export class RedisMarks implements Marks {
  private endOfTick: Promise<void> | undefined;

  constructor(private readonly redis: RedisConnection) {}

  async get(name: string): Promise<string | undefined> {
    const key = this.redis.key(name);
    // Each new credential is a read, so a flood of them must share its writes to Redis.
    this.endOfTick ??= setImmediate().then(() => {
      this.endOfTick = undefined;
    });
    await this.endOfTick;
    return (await this.redis.run(key, (client) => client.get(key))) ?? undefined;
  }

  async set(name: string, value: string, ttlMs: number): Promise<void> {
    const key = this.redis.key(name);
    await this.redis.run(key, (client) => client.set(key, value, "PX", ttlMs));
  }

  async swap(name: string, value: string, ttlMs: number): Promise<string | undefined> {
    const key = this.redis.key(name);
    return (await this.redis.run(key, (client) => client.set(key, value, "PX", ttlMs, "GET"))) ?? undefined;
  }

  async claim(name: string, ttlMs: number): Promise<boolean> {
    const key = this.redis.key(name);
    return (await this.redis.run(key, (client) => client.set(key, "1", "PX", ttlMs, "NX"))) !== null;
  }

  async clear(name: string): Promise<void> {
    const key = this.redis.key(name);
    await this.redis.run(key, (client) => client.del(key));
  }
}
