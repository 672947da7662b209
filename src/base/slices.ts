import { setImmediate as yieldToEventLoop } from "node:timers/promises";

/** A few milliseconds of ordinary work. */
const SLICE_LENGTH = 250;

/** The items in slices, yielding to the event loop between them, so that a long job does not hold up Check. */
export async function* inSlices<T>(items: Iterable<T>): AsyncGenerator<T[]> {
  let slice: T[] = [];
  for (const item of items) {
    if (slice.push(item) < SLICE_LENGTH) continue;
    yield slice;
    slice = [];
    await yieldToEventLoop();
  }
  if (slice.length > 0) yield slice;
}

export async function forEachInSlices<T>(items: Iterable<T>, step: (item: T) => void): Promise<void> {
  for await (const slice of inSlices(items)) for (const item of slice) step(item);
}

export async function mapInSlices<T, U>(items: Iterable<T>, step: (item: T) => U): Promise<U[]> {
  const results: U[] = [];
  await forEachInSlices(items, (item) => results.push(step(item)));
  return results;
}
