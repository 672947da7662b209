// What every action is made of.
import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { outcomeOf, refreshAll } from "./answers.js";
import type { Failure } from "./api.js";
import { Problem } from "./parts.js";
import { duration } from "./wording.js";

export const Session = createContext({ readOnly: true, mode: "", announce(_notice: string): void {} });

/** Gives a field's text by its name. */
export type Fields = (name: string) => string;

export function onSubmit(submit: (field: Fields) => unknown): (event: SubmitEvent) => void {
  return (event) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    submit((name) => `${data.get(name) ?? ""}`.trim());
  };
}

/** The second click of a double click lands on whatever the first has put under the pointer. */
function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

interface WriteButtonProps {
  readonly class?: string;
  readonly label?: string;
  /** It does nothing, but keeps the keyboard's focus. */
  readonly spent?: boolean;
  readonly children: ComponentChildren;
  onClick(): void;
}

export function WriteButton({ class: kind, label, spent, children, onClick }: WriteButtonProps): JSX.Element {
  const { readOnly } = useContext(Session);
  return (
    <button
      type="button"
      class={kind}
      aria-label={label}
      aria-disabled={spent}
      disabled={readOnly}
      title={readOnly ? "Your token is read-only" : undefined}
      onClick={({ detail }) => detail < 2 && !spent && onClick()}
    >
      {children}
    </button>
  );
}

export function writeFailureText({ message, unanswered }: Failure): string {
  return unanswered ? `${message} The change may or may not have been made.` : message;
}

/** Something to confirm before the action goes ahead. Once it is ticked, the form has a field `name`. */
export interface Question {
  readonly name: string;
  readonly warning: string;
  readonly consent: string;
}

interface DialogProps {
  readonly title: string;
  readonly verb: string;
  readonly children: ComponentChildren;
  /** Gives the sentences that say what was done, or a question. */
  act(field: Fields): Promise<string[] | Question>;
  onClose(): void;
}

export function ActionDialog({ title, verb, children, act, onClose }: DialogProps): JSX.Element {
  const { announce } = useContext(Session);
  const dialog = useRef<HTMLDialogElement>(null);
  const acting = useRef(false);
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string>();
  const [questions, setQuestions] = useState<readonly Question[]>([]);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const submit = onSubmit(async (field) => {
    if (acting.current) return;
    acting.current = true;
    setBusy(true);
    setProblem(undefined);
    const { value, failure } = await outcomeOf(act(field));
    acting.current = false;
    setBusy(false);
    refreshAll();
    if (failure !== undefined) {
      // It may have been closed while it waited.
      (dialog.current?.open ? setProblem : announce)(writeFailureText(failure));
    } else if (Array.isArray(value)) {
      announce(value.join(" "));
      dialog.current?.close();
    } else if (dialog.current?.open) setQuestions([...questions, value]);
    else announce(`Nothing was changed. ${value.warning}`);
  });
  // What was confirmed, or refused, was other terms.
  const edited = (): void => {
    setQuestions([]);
    setProblem(undefined);
  };

  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <form class="stacked" onSubmit={submit} onClickCapture={ignoreSecondClick} autocomplete="off">
        <h2>{title}</h2>
        <div class="stacked" onInput={edited}>
          {children}
          <label>
            Reason, for the audit log
            <input name="reason" maxLength={255} />
          </label>
        </div>
        {questions.map(({ name, warning, consent }) => (
          <div key={name} class="warning">
            <p role="alert">{warning}</p>
            <label class="consent">
              <input type="checkbox" name={name} ref={focus} required />
              {consent}
            </label>
          </div>
        ))}
        <Problem>{problem}</Problem>
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="main" aria-busy={busy}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function focus(input: HTMLElement | null): void {
  input?.focus();
}

export const DURATIONS = [900, 3600, 4 * 3600, 86_400, 7 * 86_400, 30 * 86_400] as const;

export function DurationOptions({ from = 0 }: { readonly from?: number }): JSX.Element {
  return (
    <>
      {DURATIONS.slice(from).map((seconds) => (
        <option key={seconds} value={seconds}>
          {duration(seconds)}
        </option>
      ))}
    </>
  );
}
