export interface Row {
  readonly refused: number;
  /** How many of those are served for as long as their limiter is in shadow mode. */
  readonly in_shadow: number;
  readonly first: string;
  readonly last: string;
}

export const MAX_ROWS = 100_000;

/** Refusals, added up by some name. */
export class Refusals {
  /** Those whose name came when the table was full. */
  unlisted = 0;
  private readonly rows = new Map<string, { refused: number; inShadow: number; first: number; last: number }>();

  add(name: string | undefined, time: number, inShadow: boolean): void {
    if (!name) return;
    let row = this.rows.get(name);
    if (row === undefined) {
      if (this.rows.size === MAX_ROWS) {
        this.unlisted++;
        return;
      }
      row = { refused: 0, inShadow: 0, first: time, last: time };
      // A copy, or the name would keep alive the whole chunk of log that it was cut from.
      this.rows.set(Buffer.from(name).toString(), row);
    }
    row.refused++;
    if (inShadow) row.inShadow++;
    row.first = Math.min(row.first, time);
    row.last = Math.max(row.last, time);
  }

  /** The most refused first, each with its name in the field `key`. */
  list<Key extends string>(key: Key): (Record<Key, string> & Row)[] {
    return Array.from(this.rows, ([name, { refused, inShadow, first, last }]) => ({
      ...({ [key]: name } as Record<Key, string>),
      refused,
      in_shadow: inShadow,
      first: new Date(first).toISOString(),
      last: new Date(last).toISOString(),
    })).sort((a, b) => b.refused - a.refused);
  }
}
