import slotOf from "cluster-key-slot";
import type { CarriedWindow, CounterStore, GroupCharge, Quota, Tally } from "../../policy/counting.js";
import { ungrouped } from "../../policy/subjects.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import { Batch } from "./batch.js";
import { RAISE_SCRIPT, raiseArguments } from "./raise-counts.js";
import { TAKE_SCRIPT } from "./take-script.js";

const SLOTS = 16_384;

/** Calls that arrive in one tick of the event loop share a script call, or on a Cluster one for each slot. */
export class RedisCounters implements CounterStore {
  private readonly script: Script<Buffer>;
  private readonly raiseScript: Script<number[]>;
  /** By slot. */
  private open: Map<number, Batch> | undefined;

  constructor(
    private readonly redis: RedisConnection,
    private readonly now: () => number = Date.now,
  ) {
    this.script = redis.script("take", TAKE_SCRIPT);
    this.raiseScript = redis.script("raise", RAISE_SCRIPT);
  }

  take(subject: string, quota: Quota, cost = 1, group?: GroupCharge): Promise<Tally> {
    const key = this.keyOf(subject);
    const charge = group && {
      key: this.groupKey(group.subject, subject, key),
      quota: group.quota,
      enforced: group.enforced,
    };
    return this.batchFor(key, quota).take(key, quota, cost, charge);
  }

  peek(subject: string, quota: Quota): Promise<Tally> {
    const key = this.keyOf(subject);
    return this.batchFor(key, quota).peek(key, quota);
  }

  raise(subject: string, windows: readonly CarriedWindow[]): Promise<number[]> {
    return this.raiseScript([this.keyOf(subject)], raiseArguments(windows));
  }

  async reset(subject: string): Promise<void> {
    const key = this.keyOf(subject);
    await this.redis.run(key, (client) => client.del(key));
  }

  private keyOf(subject: string): string {
    const owner = ungrouped(subject);
    const key = this.redis.key(`count:${owner}`);
    return owner === subject ? key : this.groupKey(subject, owner, key);
  }

  /** A hash tag puts a group's key in its owner's slot, so that one script call can count in both. */
  private groupKey(subject: string, owner: string, ownersKey: string): string {
    const start = this.redis.key(`count:${subject.slice(0, -owner.length)}`);
    // A tag cannot hold a closing brace, and OBP makes Consumer ids that have one.
    return ownersKey.includes("}") ? `${start}{${tagForSlot(slotOf(ownersKey))}}${owner}` : `${start}{${ownersKey}}`;
  }

  private batchFor(key: string, quota: Quota): Batch {
    const slot = this.redis.topology.slotOf(key);
    const open = this.open ?? this.beginTick();
    const current = open.get(slot);
    if (current?.accepts(quota)) return current;
    current?.send(this.script, this.now());
    const batch = new Batch();
    open.set(slot, batch);
    return batch;
  }

  private beginTick(): Map<number, Batch> {
    const open = new Map<number, Batch>();
    this.open = open;
    setImmediate(() => {
      this.open = undefined;
      const now = this.now();
      for (const batch of open.values()) batch.send(this.script, now);
    });
    return open;
  }
}

const tags = new Int32Array(SLOTS);
let lastTag = 0;

/** The smallest positive number whose text is in that slot. */
function tagForSlot(slot: number): number {
  while (tags[slot] === 0) tags[slotOf(`${++lastTag}`)] ||= lastTag;
  return tags[slot] as number;
}
