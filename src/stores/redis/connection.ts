import type { Cluster, Redis } from "ioredis";
import { withDeadline } from "../../base/deadline.js";
import type { Outage } from "../../base/outage.js";
import { SettingsErrors } from "./settings-errors.js";
import { connectTo, type RedisLocation, type Topology } from "./topology.js";

export interface RedisSettings extends RedisLocation {
  readonly keyPrefix: string;
  readonly timeoutMs: number;
}

/** Its keys must share a slot. Strings in its reply come as bytes. */
export type Script<Reply> = (keys: readonly string[], args: readonly (string | number | Buffer)[]) => Promise<Reply>;

/** Does what counting and penalties do, so it fails on a Redis that is full, read-only or too old, or whose ACL is too narrow. */
const PROBE_SCRIPT = `
local key, expiry = KEYS[1], (redis.call('TIME')[1] + 2) * 1000
redis.call('MGET', unpack(KEYS))
redis.call('SET', key, '1', 'PXAT', expiry)
redis.call('PEXPIRE', key, redis.call('PTTL', key))
redis.call('DEL', key)
for _, command in ipairs({'HGET', 'HMGET', 'HDEL'}) do redis.call(command, key, 'field') end
redis.call('HSET', key, 'field', '1')
redis.call('DEL', key)
`;
/** Keeps any one command short, since Check's commands wait behind it. */
const SCAN_LENGTH = 500;
/** Enough to land on every shard of a Cluster. */
const PROBE_KEYS = 1000;

/** A command is sent at most once, and is answered or failed within the timeout. */
export class RedisConnection {
  readonly topology: Topology;
  private readonly probe: Script<null>;
  private readonly settingsErrors = new SettingsErrors();

  constructor(
    private readonly settings: RedisSettings,
    readonly outage: Outage,
    private readonly onReply: (tookMs: number) => void,
  ) {
    this.topology = connectTo(settings, {
      onError: (error) => this.onError(error),
      onNodeError: (error) => this.settingsErrors.note(error),
    });
    this.probe = this.script("probe", PROBE_SCRIPT);
  }

  /** What is wrong with the settings, if anything is known to be. */
  get settingsError(): string | undefined {
    return this.settingsErrors.current(this.outage.error !== undefined);
  }

  key(name: string): string {
    return this.settings.keyPrefix + name;
  }

  /** `key` says which shard the command is for. `primary` is that shard, for a command that names no key. */
  async run<T>(key: string, command: (client: Redis | Cluster, primary: Redis) => Promise<T>): Promise<T> {
    try {
      const primary = this.topology.primaryOf(key);
      if (primary?.status !== "ready") throw this.outage.error ?? new Error("the connection to Redis is closed");
      const { stream } = primary;
      const sent = sendTogether(stream);
      const answer = command(this.topology.client, primary);
      // The time runs from the write, or a stall before it would be taken for Redis's.
      await sent;
      const sentAt = performance.now();
      const reply = await withDeadline(answer, this.settings.timeoutMs, () => {
        const error = new Error(`Redis did not answer within ${this.settings.timeoutMs} ms`);
        // The peer may have vanished without closing. Until a new connection is up, calls fail open at once.
        stream.destroy(error);
        return Promise.reject(error);
      });
      this.onReply(performance.now() - sentAt);
      return reply;
    } catch (error) {
      // The outage's own error, which every call meets, has been reported already.
      if (error !== this.outage.error) this.onError(error as Error);
      throw error;
    }
  }

  /** ioredis sends the script's text on each new connection, and again after NOSCRIPT. */
  script<Reply>(name: string, lua: string): Script<Reply> {
    this.topology.client.defineCommand(name, { lua });
    const command = Reflect.get(this.topology.client, `${name}Buffer`) as (...args: unknown[]) => Promise<Reply>;
    return (keys, args) => this.run(keys[0] ?? "", (client) => command.call(client, keys.length, keys, args));
  }

  /** Visits each field of a hash at least once. */
  async scanHash(key: string, visit: (field: string, value: string) => void): Promise<void> {
    let cursor = "0";
    do {
      const [next, pairs] = await this.run(key, (client) => client.hscan(key, cursor, "COUNT", SCAN_LENGTH));
      for (let at = 0; at < pairs.length; at += 2) visit(pairs[at] ?? "", pairs[at + 1] ?? "");
      cursor = next;
    } while (cursor !== "0");
  }

  /** A key on each shard. */
  shardKeys(name = "probe"): string[] {
    const length = this.settings.topology === "cluster" ? PROBE_KEYS : 1;
    const keys = Array.from({ length }, (_, at) => this.key(`${name}:${at}`));
    return [...new Map(keys.map((key) => [this.topology.primaryOf(key), key])).values()];
  }

  /** Rejects unless every shard can count, and otherwise ends any outage. */
  async check(): Promise<void> {
    // With a second key, so that a Cluster that was taken for a single Redis says so.
    const other = this.settings.topology === "cluster" ? [] : [this.key("probe")];
    await Promise.all(this.shardKeys().map((key) => this.probe([key, ...other], []))).catch((error: Error) => {
      this.settingsErrors.noteFailedProbe(error);
      throw error;
    });
    this.outage.ended();
  }

  async recover(): Promise<void> {
    if (this.outage.error === undefined) return;
    this.topology.rediscover();
    await this.check();
  }

  close(): void {
    this.topology.client.disconnect();
  }

  private onError(error: Error): void {
    this.settingsErrors.note(error);
    this.outage.began(this.settingsErrors.current(true) ?? error);
  }
}

/** One write for all the commands of this tick, of which a batch on a Cluster has one for each slot. */
function sendTogether(stream: Redis["stream"]): Promise<void> {
  stream.cork();
  return new Promise((resolve) => process.nextTick(() => resolve(stream.uncork())));
}
