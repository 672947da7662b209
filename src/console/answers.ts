// How every panel asks the API, and knows whether what it shows is still true.
import { useEffect, useState } from "preact/hooks";
import { type Failure, failureOf, timeOfLastAnswer } from "./api.js";

/** How often to ask again. */
const LIVE_MS = 2000;
export const SLOW_MS = 15_000;
export const ONCE = Number.POSITIVE_INFINITY;

/** A limiter that hangs gives no error until the call's deadline, so figures go stale this long after asking. */
const PATIENCE_MS = 3000;
const TYPING_MS = 150;

export type Answer<T> =
  | { readonly state: "loading"; readonly value?: undefined; readonly failure?: undefined }
  | { readonly state: "failed"; readonly value?: undefined; readonly failure: Failure }
  | { readonly state: "fresh"; readonly value: T; readonly at: string; readonly failure?: undefined }
  | { readonly state: "stale"; readonly value: T; readonly at: string; readonly failure: Failure | undefined };

const refreshers = new Set<() => void>();

/** Has every panel that keeps itself up to date ask now. */
export function refreshAll(): void {
  for (const refresh of refreshers) refresh();
}

document.addEventListener("visibilitychange", refreshAll);

/** Asks now, and again every `everyMs` while the page is in view. An answer to other `inputs` is never given. */
export function useAnswer<T>(
  ask: (options: { signal: AbortSignal }) => Promise<T>,
  inputs: readonly unknown[],
  everyMs = LIVE_MS,
): Answer<T> {
  const key = JSON.stringify(inputs);
  const [latest, setLatest] = useState<{ key: string; answer: Answer<T> }>();
  useEffect(() => {
    const left = new AbortController();
    let answer: Answer<T> = { state: "loading" };
    let answeredAt = 0;
    let isAsking = false;
    let askAgain = false;
    let timer: number | undefined;
    const show = (next: Answer<T>): void => {
      answer = next;
      setLatest({ key, answer });
    };
    const doubt = (failure = answer.failure): void => {
      if (answer.state === "fresh" || answer.state === "stale") show({ ...answer, state: "stale", failure });
      else if (failure !== undefined) show({ state: "failed", failure });
    };
    const refresh = async (): Promise<void> => {
      // To cancel the call that is under way could starve a panel whose answers are slow.
      askAgain = isAsking;
      if (isAsking) return;
      clearTimeout(timer);
      // After the tab was hidden, or the computer slept.
      if (Date.now() - answeredAt > everyMs + PATIENCE_MS) doubt();
      timer = setTimeout(() => doubt(), PATIENCE_MS);
      if (document.hidden && answer.state !== "loading") return;
      isAsking = true;
      const { value, failure } = await outcomeOf(ask({ signal: left.signal }));
      isAsking = false;
      if (left.signal.aborted) return;
      clearTimeout(timer);
      if (failure === undefined) {
        answeredAt = Date.now();
        show({ state: "fresh", value, at: timeOfLastAnswer() });
      } else doubt(failure);
      if (everyMs !== ONCE) timer = setTimeout(refresh, askAgain ? 0 : everyMs);
    };
    show(answer);
    void refresh();
    if (everyMs !== ONCE) refreshers.add(refresh);
    return () => {
      refreshers.delete(refresh);
      left.abort();
      clearTimeout(timer);
    };
  }, [key]);
  return latest?.key === key ? latest.answer : { state: "loading" };
}

export function outcomeOf<T>(
  asking: Promise<T>,
): Promise<{ value: T; failure?: undefined } | { value?: undefined; failure: Failure }> {
  return asking.then(
    (value) => ({ value }),
    (error: unknown) => ({ failure: failureOf(error) }),
  );
}

/** For a search as one types: waits for a pause, so that a key that follows cancels it before it is sent. */
export function afterTyping({ signal }: { signal: AbortSignal }): Promise<void> {
  return new Promise((resolve, reject) => setTimeout(() => (signal.aborted ? reject() : resolve()), TYPING_MS));
}
