import { randomUUID } from "node:crypto";
import { SECOND } from "../../policy/periods.js";
import type { RedisConnection, Script } from "./connection.js";
import { KEEP_ALIVE, NOW } from "./lua.js";

/** A sound failover, or a restart from the append-only file, forgets less than this. */
const TOLERATED_MS = 5 * SECOND.ms;
/** One loss shows on each shard and in the penalties, at slightly different times. */
const SAME_LOSS_MS = 3 * SECOND.ms;

/**
 * ARGV: the generation that the caller last saw, the earliest heartbeat that it accepts, and an unused generation.
 * Returns the generation, which is a new one if the key is gone or has gone back in time, and the new heartbeat.
 */
const HEARTBEAT_SCRIPT = `
${NOW}
local generation, last = unpack(redis.call('HMGET', KEYS[1], 'generation', 'at'))
last = tonumber(last) or 0
if not generation or (generation == ARGV[1] and last < tonumber(ARGV[2])) then generation = ARGV[3] end
local at = math.max(now, last)
redis.call('HSET', KEYS[1], 'generation', generation, 'at', at)
${KEEP_ALIVE}
return {generation, at}
`;

/** Notices that Redis, or one shard of it, has been emptied or has gone back to an old snapshot. */
export class DataLossWatch {
  /** By key. Keys that are no longer needed to cover the shards stay, since a shard that is down cannot be told apart. */
  private readonly seen = new Map<string, { generation: string; at: number }>();
  private readonly heartbeat: Script<[generation: Buffer, at: number]>;
  private reportedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly redis: RedisConnection,
    private readonly onLoss: () => void,
  ) {
    this.heartbeat = redis.script("heartbeat", HEARTBEAT_SCRIPT);
  }

  async check(): Promise<void> {
    const keys = new Set([...this.seen.keys(), ...this.redis.shardKeys("heartbeat")]);
    await Promise.all(Array.from(keys, (key) => this.checkKey(key)));
  }

  /** Also for a loss that was noticed elsewhere. */
  report(): void {
    if (performance.now() - this.reportedAt < SAME_LOSS_MS) return;
    this.reportedAt = performance.now();
    this.onLoss();
  }

  private async checkKey(key: string): Promise<void> {
    const last = this.seen.get(key);
    const args = [last?.generation ?? "", (last?.at ?? 0) - TOLERATED_MS, randomUUID()];
    const [bytes, at] = await this.heartbeat([key], args);
    const generation = bytes.toString();
    this.seen.set(key, { generation, at });
    if (last !== undefined && last.generation !== generation) this.report();
  }
}
