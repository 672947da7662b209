import { setTimeout as sleep } from "node:timers/promises";

/** Resolves once `condition` holds. Rejects when `stop` is aborted first. */
export async function until(condition: () => boolean | Promise<boolean>, stop: AbortSignal): Promise<void> {
  while (!(await condition())) await sleep(25, undefined, { signal: stop });
}
