import { LRUCache } from "lru-cache";
import { HOUR, MINUTE } from "../../policy/periods.js";
import type { Refused } from "../../policy/verdict.js";
import { NONE, type Spell, type SpellPart } from "./usage-store.js";

/** A spell that is forgotten goes on in a new part, which a reader joins to the old. */
const MAX_OPEN = 20_000;

/** Follows this replica's part of each spell. */
export class SpellTracker {
  private readonly open = new LRUCache<string, SpellPart>({ max: MAX_OPEN });
  private changed = new Set<SpellPart>();
  private parts = 0;

  get size(): number {
    return this.changed.size;
  }

  count(consumerId: string, { limiter, group, scope, shown, retryAfterMs }: Refused, at: number): void {
    const { period, limit } = shown.window;
    const within = (limiter === "group" ? group : scope) ?? NONE;
    const whose = { consumerId, limiter, within, period: period.name, limit };
    const key = keyOf(whose);
    let part = this.open.get(key);
    if (part === undefined || at > part.until) {
      part = { ...whose, number: ++this.parts, from: at, to: at, until: at, calls: 0 };
      this.open.set(key, part);
    }
    part.calls++;
    part.from = Math.min(part.from, at);
    part.to = Math.max(part.to, at);
    // Where waiting does not help, as with a limit of 0, no window's end can end the spell.
    part.until = Math.max(part.until, at + (retryAfterMs === undefined ? HOUR.ms : shown.resetMs + MINUTE.ms));
    this.changed.add(part);
  }

  /** The parts that have changed since the last call, as they stand. */
  take(): SpellPart[] {
    const parts = Array.from(this.changed, (part) => ({ ...part }));
    this.changed = new Set();
    return parts;
  }
}

/** Joins every replica's parts, which come latest `until` first. Gives at most `max` spells, the latest, oldest first. */
export async function joinSpells(
  parts: AsyncIterable<Spell>,
  max: number,
): Promise<{ spells: Spell[]; hasMore: boolean }> {
  const spells: Spell[] = [];
  const earliest = new Map<string, Spell>();
  let hasMore = false;
  for await (const part of parts) {
    const spell = earliest.get(keyOf(part));
    if (spell !== undefined && part.until >= spell.from) {
      spell.from = Math.min(spell.from, part.from);
      spell.to = Math.max(spell.to, part.to);
      spell.calls += part.calls;
    } else if (spells.length < max) {
      const begun = { ...part };
      spells.push(begun);
      earliest.set(keyOf(part), begun);
    } else {
      hasMore = true;
      if ([...earliest.values()].every(({ from }) => part.until < from)) break;
    }
  }
  return { spells: spells.sort((a, b) => a.from - b.from), hasMore };
}

function keyOf({ consumerId, limiter, within, period, limit }: Omit<Spell, "from" | "to" | "until" | "calls">): string {
  return `${limiter} ${within} ${period} ${limit} ${consumerId}`;
}
