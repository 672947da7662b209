import { inSlices } from "../../base/slices.js";
import type { Span } from "../../policy/calendar.js";
import type { Batch, Counts, DayQuery, NameSource, Spell, SpellPart, StoredDay } from "./usage-store.js";
import { addCounts, noCounts, type UsageStore, type Writer } from "./usage-store.js";

const MAX_DAYS = 20_000;
const MAX_SPELLS = 20_000;

interface Day extends StoredDay {
  readonly day: number;
  readonly counts: Map<number, Counts>;
}

/** For one replica with no MongoDB. When it is full the oldest goes, and the history is taken to begin after it. */
export class EmbeddedUsage implements UsageStore {
  readonly notes = ["there is no mongodb.url, so usage is kept in this replica's memory, and is lost when it stops"];
  private readonly storedDays = new Map<string, Day>();
  private readonly parts = new Map<number, Spell>();
  private writer: Writer | undefined;
  private wholeSince = 0;

  async add(_writerId: string, { day, hour, rows }: Batch, nameOf: NameSource): Promise<void> {
    for (const row of rows) {
      const { consumerId, group } = row;
      const key = `${day} ${group} ${consumerId}`;
      const counts = this.storedDays.get(key)?.counts ?? new Map<number, Counts>();
      const sum = counts.get(hour) ?? noCounts();
      addCounts(sum, row);
      counts.set(hour, sum);
      this.storedDays.set(key, { consumerId, consumerName: nameOf(consumerId), group, day, counts });
    }
    for (const [key, { counts }] of this.storedDays) {
      if (this.storedDays.size <= MAX_DAYS) break;
      this.storedDays.delete(key);
      this.wholeSince = Math.max(this.wholeSince, Math.max(...counts.keys()) + 1);
    }
  }

  async saveSpells(_writerId: string, parts: readonly SpellPart[]): Promise<void> {
    for (const part of parts) this.parts.set(part.number, part);
    for (const [number, { to }] of this.parts) {
      if (this.parts.size <= MAX_SPELLS) break;
      this.parts.delete(number);
      this.wholeSince = Math.max(this.wholeSince, to + 1);
    }
  }

  async saveWriter(writer: Writer): Promise<number | undefined> {
    const before = this.writer;
    this.writer = writer;
    return before?.writtenUntil;
  }

  async removeBefore(time: number): Promise<void> {
    for (const [key, { day }] of this.storedDays) if (day < time) this.storedDays.delete(key);
    for (const [number, { until }] of this.parts) if (until < time) this.parts.delete(number);
  }

  days({ consumerId, days }: DayQuery): AsyncIterable<readonly StoredDay[]> {
    const found = [...this.storedDays.values()].filter(
      (each) => each.day >= days.start && each.day < days.end && (consumerId ?? each.consumerId) === each.consumerId,
    );
    return inSlices(
      found.sort((a, b) => (a.consumerId === b.consumerId ? a.day - b.day : a.consumerId < b.consumerId ? -1 : 1)),
    );
  }

  async has(consumerId: string): Promise<boolean> {
    return (await this.consumerIds(0)).includes(consumerId);
  }

  async consumerIds(since: number): Promise<string[]> {
    return [...new Set([...this.storedDays.values()].filter(({ day }) => day >= since).map((day) => day.consumerId))];
  }

  async *spells(consumerId: string, { start, end }: Span): AsyncIterable<Spell> {
    yield* [...this.parts.values()]
      .filter((part) => part.consumerId === consumerId && part.until >= start && part.from < end)
      .sort((a, b) => b.until - a.until);
  }

  async writers(): Promise<Writer[]> {
    const { writer } = this;
    return writer === undefined ? [] : [{ ...writer, startedAt: Math.max(writer.startedAt, this.wholeSince) }];
  }
}
