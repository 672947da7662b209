import { setImmediate as nextTurn } from "node:timers/promises";

/** A few milliseconds of ordinary work. */
const ITEMS_PER_TURN = 250;

/** The items in slices, with a turn of the event loop between them, so that a long job does not hold up Check. */
export async function* inTurns<T>(items: Iterable<T>): AsyncGenerator<T[]> {
  let slice: T[] = [];
  for (const item of items) {
    if (slice.push(item) < ITEMS_PER_TURN) continue;
    yield slice;
    slice = [];
    await nextTurn();
  }
  if (slice.length > 0) yield slice;
}

export async function forEachInTurns<T>(items: Iterable<T>, step: (item: T) => void): Promise<void> {
  for await (const slice of inTurns(items)) for (const item of slice) step(item);
}

export async function mapInTurns<T, U>(items: Iterable<T>, step: (item: T) => U): Promise<U[]> {
  const results: U[] = [];
  await forEachInTurns(items, (item) => results.push(step(item)));
  return results;
}
