import { Redis } from "ioredis";
import type { Outage } from "../operator/outage.js";
import { withDeadline } from "../timing/deadline.js";

export interface RedisSettings {
  readonly url: string;
  readonly keyPrefix: string;
  readonly timeoutMs: number;
}

/** Strings in its reply come as bytes. */
export type Script<Reply> = (keys: readonly string[], args: readonly (string | number | Buffer)[]) => Promise<Reply>;

/** Longer than a command's timeout, or a slow handshake could never finish. */
const HANDSHAKE_TIMEOUT_MS = 3000;

/** One connection, on which a command is sent at most once and is answered or failed within the timeout. */
export class RedisConnection {
  /** Resolves when the first attempt to connect has ended, either way. */
  readonly tried: Promise<void>;
  private readonly client: Redis;

  constructor(
    private readonly settings: RedisSettings,
    readonly outage: Outage,
  ) {
    this.client = new Redis(settings.url, {
      // A command that waited for a connection, or went twice, would count a call that was answered long ago.
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      connectTimeout: HANDSHAKE_TIMEOUT_MS,
      disconnectTimeout: 0,
      retryStrategy: (attempt) => Math.min(attempt * 50, 500),
      // A demoted primary keeps its connections; the address may lead to the new one.
      reconnectOnError: (error) => error.message.includes("READONLY"),
    });
    this.client.on("error", (error) => outage.began(error));
    this.client.on("connect", () => {
      const { stream } = this.client;
      setTimeout(() => {
        if (this.client.status === "connect") stream.destroy(new Error("Redis did not finish the handshake"));
      }, HANDSHAKE_TIMEOUT_MS).unref();
    });
    this.tried = new Promise((resolve) => this.client.once("ready", resolve).once("close", resolve));
  }

  key(name: string): string {
    return this.settings.keyPrefix + name;
  }

  /** For a command whose success does not show that Redis can count: a full or read-only one still answers reads. */
  async run<T>(command: (client: Redis) => Promise<T>): Promise<T> {
    try {
      if (this.client.status !== "ready") throw this.outage.error ?? new Error("the connection to Redis is closed");
      const { stream } = this.client;
      return await withDeadline(command(this.client), this.settings.timeoutMs, () => {
        const error = new Error(`Redis did not answer within ${this.settings.timeoutMs} ms`);
        // The peer may have vanished without closing. Until a new connection is up, calls fail open at once.
        stream.destroy(error);
        return Promise.reject(error);
      });
    } catch (error) {
      this.outage.began(error);
      throw error;
    }
  }

  /** ioredis sends the script's text on each new connection, and again after NOSCRIPT. */
  script<Reply>(name: string, lua: string): Script<Reply> {
    this.client.defineCommand(name, { lua });
    const command = Reflect.get(this.client, `${name}Buffer`) as (...args: unknown[]) => Promise<Reply>;
    return (keys, args) => this.run((client) => command.call(client, keys.length, keys, args));
  }

  /** Ends an outage once Redis takes a write again. */
  async checkRecovery(): Promise<void> {
    if (this.outage.error === undefined) return;
    await this.run((client) => client.set(this.key("probe"), "1", "PX", 1000));
    this.outage.ended();
  }

  close(): void {
    this.client.disconnect();
  }
}
