import { isFull, type Quota, type ResettableCounters, type Tally } from "../policy/counting.js";
import type { RedisConnection, Script } from "./redis-connection.js";
import { packDemands, readTally, TAKE_SCRIPT } from "./take-script.js";

/** Keeps one script call near a millisecond of Redis's time. */
const MAX_SUBJECTS_IN_BATCH = 256;

interface Entry {
  readonly quota: Quota;
  readonly position: number;
  calls: number;
}

interface Batch {
  readonly entries: Map<string, Entry>;
  readonly reply: Promise<Buffer>;
  /** Sends the batch, unless it has gone already. */
  readonly send: () => void;
}

/** Calls that arrive in one turn of the event loop share a script call, and those for one subject share an entry. */
export class RedisCounters implements ResettableCounters {
  private readonly script: Script<Buffer>;
  private open: Batch | undefined;

  constructor(private readonly redis: RedisConnection) {
    this.script = redis.script("take", TAKE_SCRIPT);
  }

  take(subject: string, quota: Quota): Promise<Tally> {
    const { entry, reply } = this.enter(subject, quota);
    const nth = ++entry.calls;
    return reply.then((bytes) => readTally(bytes, entry.position, entry, nth));
  }

  async peek(subject: string, quota: Quota): Promise<Tally> {
    const { entry, reply } = this.enter(subject, quota);
    const { usages } = readTally(await reply, entry.position, entry, entry.calls);
    return { admitted: !usages.some(isFull), usages };
  }

  async reset(subject: string): Promise<void> {
    await this.redis.run((client) => client.del(this.keyOf(subject)));
  }

  private keyOf(subject: string): string {
    return this.redis.key(`count:${subject}`);
  }

  private enter(subject: string, quota: Quota): { entry: Entry; reply: Promise<Buffer> } {
    const batch = this.open ?? this.begin();
    let entry = batch.entries.get(subject);
    // The script reads each key once, so a subject whose limits have just changed goes in the next batch.
    if (entry === undefined ? batch.entries.size === MAX_SUBJECTS_IN_BATCH : entry.quota !== quota) {
      batch.send();
      return this.enter(subject, quota);
    }
    if (entry === undefined) {
      entry = { quota, position: batch.entries.size, calls: 0 };
      batch.entries.set(subject, entry);
    }
    return { entry, reply: batch.reply };
  }

  private begin(): Batch {
    const entries = new Map<string, Entry>();
    let settle: (reply: Promise<Buffer>) => void;
    const reply = new Promise<Buffer>((resolve) => {
      settle = resolve;
    });
    const send = (): void => {
      if (this.open?.entries !== entries) return;
      this.open = undefined;
      const keys = Array.from(entries.keys(), (subject) => this.keyOf(subject));
      settle(this.script(keys, [packDemands([...entries.values()])]));
    };
    setImmediate(send);
    this.open = { entries, reply, send };
    return this.open;
  }
}
