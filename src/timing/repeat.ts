import { setTimeout as sleep } from "node:timers/promises";

/** Runs `step` now and then again `pauseMs` after each run, until `stop` is aborted. `onError` hears of a failed run. */
export async function repeat(
  pauseMs: number,
  stop: AbortSignal,
  step: () => Promise<void>,
  onError: (error: unknown) => void,
): Promise<void> {
  while (!stop.aborted) {
    await step().catch((error: unknown) => stop.aborted || onError(error));
    await sleep(pauseMs, undefined, { signal: stop }).catch(() => undefined);
  }
}
