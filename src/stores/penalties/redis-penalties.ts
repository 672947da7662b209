import { randomUUID } from "node:crypto";
import { z } from "zod";
import { parseJson } from "../../base/json.js";
import { inSlices } from "../../base/slices.js";
import type { Penalty } from "../../policy/penalty.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import { type Action, EDIT_SCRIPT, VERSION_SCRIPT } from "./penalty-scripts.js";
import type { Entry, PenaltyRepair, PenaltyStore, StoredPenalty, Version } from "./penalty-store.js";

/** A stored format. */
const storedEntry: z.ZodType<Entry> = z.union([
  z.object({
    range: z.string(),
    perMinute: z.int().min(0),
    reason: z.string(),
    createdBy: z.string(),
    createdAt: z.number(),
    expiresAt: z.number(),
    inObp: z.boolean().optional(),
    changedAt: z.number().optional(),
  }),
  z.object({ range: z.string(), changedAt: z.number(), keptUntil: z.number() }),
]);

export class RedisPenalties implements PenaltyStore {
  readonly repair: PenaltyRepair = {
    restore: (entries) => this.edit("restore", entries),
    markLifted: (penalties) => this.edit("markLifted", penalties),
  };
  private readonly key: string;
  private readonly versionScript: Script<[now: number, generation: Buffer, edits: number]>;
  private readonly editScript: Script<number[]>;
  /** From the monotonic clock to Redis's, so that setting this machine's time changes nothing. */
  private clockOffset = performance.timeOrigin;

  constructor(private readonly redis: RedisConnection) {
    this.key = redis.key("penalties");
    this.versionScript = redis.script("penaltiesVersion", VERSION_SCRIPT);
    this.editScript = redis.script("editPenalties", EDIT_SCRIPT);
  }

  now(): number {
    return Math.floor(performance.now() + this.clockOffset);
  }

  async version(seen: Version | undefined): Promise<Version> {
    const args = [seen?.generation ?? "", seen?.edits ?? 0, randomUUID()];
    const [now, generation, edits] = await this.versionScript([this.key], args);
    this.clockOffset = now - performance.now();
    return { generation: generation.toString(), edits };
  }

  async all(): Promise<Entry[]> {
    // By range, since a scan may give a field twice.
    const entries = new Map<string, Entry>();
    await this.redis.scanHash(this.key, (_, text) => {
      // The version's fields, like anything else that is not an entry, are passed over.
      const entry = storedEntry.safeParse(parseJson(text)).data;
      if (entry !== undefined) entries.set(entry.range, entry);
    });
    return [...entries.values()];
  }

  add(penalties: readonly Penalty[]): Promise<boolean[]> {
    return this.edit("add", penalties.map(unstamped));
  }

  put(penalties: readonly Penalty[]): Promise<unknown> {
    return this.edit("put", penalties.map(unstamped));
  }

  remove(ranges: readonly string[]): Promise<boolean[]> {
    return this.edit("remove", ranges.map(named));
  }

  prune(ranges: readonly string[]): Promise<unknown> {
    return this.edit("prune", ranges.map(named));
  }

  /** In slices, since Check's commands wait behind each. */
  private async edit(action: Action, entries: readonly Pick<Entry, "range">[]): Promise<boolean[]> {
    const changed: boolean[] = [];
    for await (const slice of inSlices(entries)) {
      const pairs = slice.flatMap((entry) => [entry.range, JSON.stringify(entry)]);
      for (const flag of await this.editScript([this.key], [action, randomUUID(), ...pairs])) changed.push(flag === 1);
    }
    return changed;
  }
}

function unstamped(penalty: Penalty): StoredPenalty {
  return { ...penalty, changedAt: undefined };
}

function named(range: string): Pick<Entry, "range"> {
  return { range };
}
