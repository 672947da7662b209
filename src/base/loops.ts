import { setTimeout as sleep } from "node:timers/promises";

/** Runs `step` now and then again `pauseMs` after each run, until `stop` is aborted. A failed run goes to `onError`. */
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

/** Resolves once `condition` holds. Rejects when `stop` is aborted first. */
export async function until(condition: () => boolean | Promise<boolean>, stop: AbortSignal): Promise<void> {
  while (!(await condition())) await sleep(25, undefined, { signal: stop });
}
