// Hooks that keep a component's view of the API.
import { useEffect, useState } from "preact/hooks";
import { type Failure, failureOf } from "./api.js";

const REFRESH_MS = 2000;

export interface Answer<T> {
  /** The last good answer, which stays through a failure. */
  readonly value?: T | undefined;
  readonly failure?: Failure | undefined;
}

/** Asks now, again when `inputs` change, and every two seconds while the page is in view. */
export function useLive<T>(ask: () => Promise<T>, inputs: readonly unknown[]): Answer<T> {
  const [answer, setAnswer] = useState<Answer<T>>({});
  useEffect(() => {
    let timer: number | undefined;
    let wanted = true;
    const refresh = async (first: boolean): Promise<void> => {
      const next = first || !document.hidden ? await answerTo(ask()) : undefined;
      if (!wanted) return;
      if (next !== undefined) setAnswer((last) => ({ value: next.value ?? last.value, failure: next.failure }));
      timer = setTimeout(refresh, REFRESH_MS);
    };
    void refresh(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, inputs);
  return answer;
}

export function answerTo<T>(asking: Promise<T>): Promise<Answer<T>> {
  return asking.then(
    (value) => ({ value }),
    (error: unknown) => ({ failure: failureOf(error) }),
  );
}

/** A handler for a form, which gives `submit` each field's text by name. */
export function onSubmit(submit: (field: (name: string) => string) => unknown): (event: SubmitEvent) => void {
  return (event) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    submit((name) => `${data.get(name) ?? ""}`.trim());
  };
}
