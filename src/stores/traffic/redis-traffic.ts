import { LRUCache } from "lru-cache";
import { OUTCOMES } from "../../policy/call.js";
import type { RedisConnection, Script } from "../redis/connection.js";
import {
  callsIn,
  forEachList,
  isEmpty,
  LIST_LENGTH,
  LISTS,
  noCalls,
  type Ranking,
  STEP_MS,
  STEPS_KEPT,
  type Traffic,
  type TrafficStore,
} from "./traffic-store.js";

/** KEYS: sorted sets. ARGV: for each, how many entries follow, then pairs of a count and a name. */
const ADD_SCRIPT = `
local at = 1
for _, key in ipairs(KEYS) do
  local last = at + 2 * ARGV[at]
  for i = at + 1, last, 2 do redis.call('ZINCRBY', key, ARGV[i], ARGV[i + 1]) end
  redis.call('ZREMRANGEBYRANK', key, 0, ${-LIST_LENGTH - 1})
  redis.call('PEXPIRE', key, ${STEPS_KEPT * STEP_MS})
  at = last + 1
end
`;

/** Returns, for each key, pairs of a name and a count. */
const READ_SCRIPT = `
local sets = {}
for k, key in ipairs(KEYS) do sets[k] = redis.call('ZRANGE', key, 0, -1, 'REV', 'WITHSCORES') end
return sets
`;

export class RedisTraffic implements TrafficStore {
  private readonly addScript: Script<null>;
  private readonly readScript: Script<Buffer[][]>;
  /** The calls that this replica has reported in each step. If Redis has fewer, it has missed or lost some. */
  private readonly expected = new LRUCache<number, number>({ max: STEPS_KEPT });

  constructor(private readonly redis: RedisConnection) {
    this.addScript = redis.script("addTraffic", ADD_SCRIPT);
    this.readScript = redis.script("readTraffic", READ_SCRIPT);
  }

  async add(step: number, traffic: Traffic): Promise<void> {
    // Even if this replica had no calls, the others may have had some.
    if (this.redis.outage.error !== undefined) this.expected.set(step, Number.POSITIVE_INFINITY);
    if (isEmpty(traffic)) return;
    const sets = [...LISTS.map((list) => traffic.lists[list]), Object.entries(traffic.totals)];
    await this.addScript(
      this.keysOf(step),
      sets.flatMap((set) => [set.length, ...set.flatMap(([name, calls]) => [calls, name])]),
    ).finally(() => this.expected.set(step, (this.expected.peek(step) ?? 0) + callsIn(traffic)));
  }

  async read(step: number): Promise<Traffic> {
    // Before the read, which would not see a report that is sent meanwhile.
    const expected = this.expected.peek(step) ?? 0;
    const sets = (await this.readScript(this.keysOf(step), [])).map(rankingOf);
    const counted = new Map(sets.at(-1));
    const totals = noCalls();
    for (const outcome of OUTCOMES) totals[outcome] = counted.get(outcome) ?? 0;
    const traffic = { totals, lists: forEachList((_, at) => sets[at] ?? []) };
    return { ...traffic, incomplete: callsIn(traffic) < expected };
  }

  /** The braces put a step's keys in one slot. */
  private keysOf(step: number): string[] {
    return [...LISTS, "totals"].map((name) => this.redis.key(`traffic:{${step}}:${name}`));
  }
}

function rankingOf(pairs: readonly Buffer[]): Ranking {
  return pairs.flatMap((name, at) =>
    at % 2 === 0 ? [[name.toString(), Number(pairs[at + 1]?.toString())] as const] : [],
  );
}
