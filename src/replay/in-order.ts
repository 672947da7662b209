import type { Entry } from "./log-entry.js";

/** A line is written when its request ends, so it may be this many lines late and still find its place. */
export const MAX_DISORDER = 50_000;

/** Merges logs into slices in the order of time, holding only so much of them. */
export async function* inOrder(logs: readonly AsyncGenerator<Entry[], undefined>[]): AsyncGenerator<Entry[]> {
  const open = logs.map((entries) => ({ entries, reached: Number.NEGATIVE_INFINITY }));
  const held: Entry[] = [];
  while (open.length > 0) {
    const behind = open.reduce((a, b) => (b.reached < a.reached ? b : a));
    const { value: entries } = await behind.entries.next();
    if (entries === undefined) {
      open.splice(open.indexOf(behind), 1);
      continue;
    }
    for (const entry of entries) held.push(entry);
    // The earlier of two, so that one line with a wild date does not hold its log back.
    if (entries.length > 0) behind.reached = Math.min(...entries.slice(-2).map(({ time }) => time));
    // Each other log may be a chunk ahead.
    const keep = MAX_DISORDER + 1000 * open.length;
    if (held.length >= 2 * keep) yield held.sort(byTime).splice(0, held.length - keep);
  }
  yield held.sort(byTime);
}

function byTime(a: Entry, b: Entry): number {
  return a.time - b.time;
}
