import { MAX_NAMES, type NameStore } from "../../obp/identities/consumer-names.js";
import { MONTH } from "../../policy/periods.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import { NOW } from "../redis/lua.js";

/** KEYS: a hash of id to name, and the same ids by when they were last set. ARGV: an id and its name. */
const SET_SCRIPT = `
${NOW}
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZADD', KEYS[2], now, ARGV[1])
if redis.call('ZCARD', KEYS[2]) > ${MAX_NAMES} then redis.call('HDEL', KEYS[1], redis.call('ZPOPMIN', KEYS[2])[1]) end
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ${MONTH.ms}) end
`;

export class RedisNames implements NameStore {
  private readonly names: string;
  private readonly ages: string;
  private readonly setScript: Script<null>;

  constructor(private readonly redis: RedisConnection) {
    // The braces put both keys in one slot.
    this.names = redis.key("{consumers}:names");
    this.ages = redis.key("{consumers}:ages");
    this.setScript = redis.script("setName", SET_SCRIPT);
  }

  async set(consumerId: string, name: string): Promise<void> {
    await this.setScript([this.names, this.ages], [consumerId, name]);
  }

  async get(consumerIds: readonly string[]): Promise<(string | undefined)[]> {
    if (consumerIds.length === 0) return [];
    const names = await this.redis.run(this.names, (client) => client.hmget(this.names, ...consumerIds));
    return names.map((name) => name ?? undefined);
  }

  forEach(visit: (consumerId: string, name: string) => void): Promise<void> {
    return this.redis.scanHash(this.names, visit);
  }
}
