import type { Marks } from "../policy/counting.js";
import type { RedisConnection } from "./redis-connection.js";

export class RedisMarks implements Marks {
  constructor(private readonly redis: RedisConnection) {}

  async get(key: string): Promise<string | undefined> {
    return (await this.redis.run((client) => client.get(this.redis.key(key)))) ?? undefined;
  }

  async set(key: string, value: string, ttlMs: number): Promise<void> {
    await this.redis.run((client) => client.set(this.redis.key(key), value, "PX", ttlMs));
  }

  async swap(key: string, value: string, ttlMs: number): Promise<string | undefined> {
    return (await this.redis.run((client) => client.set(this.redis.key(key), value, "PX", ttlMs, "GET"))) ?? undefined;
  }

  async claim(key: string, ttlMs: number): Promise<boolean> {
    return (await this.redis.run((client) => client.set(this.redis.key(key), "1", "PX", ttlMs, "NX"))) !== null;
  }

  async clear(key: string): Promise<void> {
    await this.redis.run((client) => client.del(this.redis.key(key)));
  }
}
