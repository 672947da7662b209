import { isFull, type Quota, type ResettableCounters, type Tally } from "../../policy/counting.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import { packDemands, readTally, TAKE_SCRIPT } from "./take-script.js";

/** Keeps one script call near a millisecond of Redis's time. */
const MAX_SUBJECTS_IN_BATCH = 256;

interface Entry {
  readonly quota: Quota;
  readonly position: number;
  calls: number;
}

interface Batch {
  /** By key. */
  readonly entries: Map<string, Entry>;
  readonly reply: Promise<Buffer>;
  readonly send: () => void;
}

/**
 * Calls that arrive in one tick of the event loop share a script call, or on a Cluster one for each slot. Those for one
 * subject share an entry in it.
 */
export class RedisCounters implements ResettableCounters {
  private readonly script: Script<Buffer>;
  /** By slot. */
  private open: Map<number, Batch> | undefined;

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
    const key = this.keyOf(subject);
    await this.redis.run(key, (client) => client.del(key));
  }

  private keyOf(subject: string): string {
    return this.redis.key(`count:${subject}`);
  }

  private enter(subject: string, quota: Quota): { entry: Entry; reply: Promise<Buffer> } {
    const key = this.keyOf(subject);
    const slot = this.redis.topology.slotOf(key);
    const open = this.open ?? this.beginTick();
    let batch = open.get(slot);
    let entry = batch?.entries.get(key);
    // The script reads each key once, so a subject whose limits have just changed goes in the next batch.
    if (batch === undefined || (entry ? entry.quota !== quota : batch.entries.size === MAX_SUBJECTS_IN_BATCH)) {
      batch?.send();
      batch = this.newBatch();
      open.set(slot, batch);
      entry = undefined;
    }
    if (entry === undefined) {
      entry = { quota, position: batch.entries.size, calls: 0 };
      batch.entries.set(key, entry);
    }
    return { entry, reply: batch.reply };
  }

  private beginTick(): Map<number, Batch> {
    const open = new Map<number, Batch>();
    this.open = open;
    setImmediate(() => {
      this.open = undefined;
      for (const batch of open.values()) batch.send();
    });
    return open;
  }

  private newBatch(): Batch {
    const entries = new Map<string, Entry>();
    let settle: (reply: Promise<Buffer>) => void;
    const reply = new Promise<Buffer>((resolve) => {
      settle = resolve;
    });
    return {
      entries,
      reply,
      send: () => settle(this.script([...entries.keys()], [packDemands([...entries.values()])])),
    };
  }
}
