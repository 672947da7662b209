import { randomUUID } from "node:crypto";
import { z } from "zod";
import { parseJson } from "../../base/json.js";
import type { Penalty } from "../../policy/penalty.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import type { PenaltyStore } from "./penalty-view.js";

/** Keeps any one command short, since Check's commands wait behind it. */
const SLICE = 500;
const REVISION_FIELD = "revision";

/**
 * KEYS[1]: a hash of range to penalty, which lasts as long as its last penalty. ARGV: the action, the time, a new
 * revision, then pairs of a range and its penalty. Returns, per range, 1 if the action changed it.
 */
const EDIT_SCRIPT = `
local key, action, now = KEYS[1], ARGV[1], tonumber(ARGV[2])
local changed, expiry = {}, 0
for i = 4, #ARGV, 2 do
  local readable, old = pcall(cjson.decode, redis.call('HGET', key, ARGV[i]))
  local inForce = readable and type(old) == 'table' and (tonumber(old.expiresAt) or 0) > now
  local applies = inForce == (action == 'remove')
  if applies and action == 'add' then
    redis.call('HSET', key, ARGV[i], ARGV[i + 1])
    expiry = math.max(expiry, cjson.decode(ARGV[i + 1]).expiresAt - now)
  elseif applies then
    redis.call('HDEL', key, ARGV[i])
  end
  changed[#changed + 1] = applies and 1 or 0
end
if action ~= 'prune' and redis.call('EXISTS', key) == 1 then
  redis.call('HSET', key, '${REVISION_FIELD}', ARGV[3])
  redis.call('PEXPIRE', key, math.max(expiry, redis.call('PTTL', key)))
end
return changed
`;

/** A stored format. */
const storedPenalty: z.ZodType<Penalty> = z.object({
  range: z.string(),
  perMinute: z.int().min(0),
  reason: z.string(),
  createdBy: z.string(),
  createdAt: z.number(),
  expiresAt: z.number(),
  inObp: z.boolean().optional(),
});

export class RedisPenalties implements PenaltyStore {
  private readonly key: string;
  private readonly script: Script<number[]>;

  constructor(private readonly redis: RedisConnection) {
    this.key = redis.key("penalties");
    this.script = redis.script("editPenalties", EDIT_SCRIPT);
  }

  async revision(): Promise<string> {
    return (await this.redis.run(this.key, (client) => client.hget(this.key, REVISION_FIELD))) ?? "";
  }

  async all(): Promise<Penalty[]> {
    // By range, since a scan may give a field twice.
    const penalties = new Map<string, Penalty>();
    let cursor = "0";
    do {
      const [next, fields] = await this.redis.run(this.key, (client) => client.hscan(this.key, cursor, "COUNT", SLICE));
      for (const text of fields.filter((_, index) => index % 2 === 1)) {
        const penalty = readPenalty(text);
        if (penalty !== undefined) penalties.set(penalty.range, penalty);
      }
      cursor = next;
    } while (cursor !== "0");
    return [...penalties.values()];
  }

  add(penalties: readonly Penalty[], now: number): Promise<boolean[]> {
    return this.edit(
      "add",
      now,
      penalties.map((penalty) => [penalty.range, JSON.stringify(penalty)]),
    );
  }

  remove(ranges: readonly string[], now: number): Promise<boolean[]> {
    return this.edit(
      "remove",
      now,
      ranges.map((range) => [range, ""]),
    );
  }

  async prune(ranges: readonly string[], now: number): Promise<void> {
    await this.edit(
      "prune",
      now,
      ranges.map((range) => [range, ""]),
    );
  }

  private async edit(action: string, now: number, pairs: readonly [string, string][]): Promise<boolean[]> {
    const changed: number[] = [];
    for (let at = 0; at < pairs.length; at += SLICE) {
      changed.push(
        ...(await this.script([this.key], [action, now, randomUUID(), ...pairs.slice(at, at + SLICE).flat()])),
      );
    }
    return changed.map((flag) => flag === 1);
  }
}

/** The revision, like anything else that is not a penalty, reads as undefined. */
function readPenalty(text: string): Penalty | undefined {
  return storedPenalty.safeParse(parseJson(text)).data;
}
