import type { ComponentChildren, JSX } from "preact";
import { useId, useRef } from "preact/hooks";
import type { Answer } from "./answers.js";
import { count, dateTime, duration, exactTime, noteText } from "./wording.js";

interface Parent {
  readonly children?: ComponentChildren;
}

export function Section({
  title,
  tools,
  children,
}: Parent & { readonly title: string; readonly tools?: ComponentChildren }): JSX.Element {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div class="heading">
        <h2 id={id}>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

/** The one way in which a panel is loading, failed, stale or fresh. */
export function Shown<T>({
  answer,
  children,
}: {
  readonly answer: Answer<T>;
  children(value: T, at: string): ComponentChildren;
}): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const loading = answer.state === "loading";
  // So that what lies below does not jump up and back.
  const minHeight = `${(loading && box.current?.offsetHeight) || 0}px`;
  return (
    <div ref={box} class="answer" data-state={answer.state} aria-busy={loading} style={{ minHeight }}>
      {loading && <Quiet>Loading…</Quiet>}
      {answer.state === "failed" && <Problem>{answer.failure.message}</Problem>}
      {answer.state === "stale" && (
        <p class="warning" role="status">
          <b>Not updated since {exactTime(answer.at)}.</b> {answer.failure?.message ?? "Waiting for the limiter."}
        </p>
      )}
      {"at" in answer && <div class="figures">{children(answer.value, answer.at)}</div>}
    </div>
  );
}

export function Problem({ children }: Parent): JSX.Element | null {
  return children ? (
    <p class="problem" role="alert">
      {children}
    </p>
  ) : null;
}

export function Quiet({ children }: Parent): JSX.Element {
  return <p class="quiet">{children}</p>;
}

export function Notes({ notes }: { readonly notes: readonly string[] }): JSX.Element {
  return (
    <>
      {notes.map((note) => (
        <Quiet key={note}>{noteText(note)}</Quiet>
      ))}
    </>
  );
}

export function Time({ iso }: { readonly iso: string | undefined }): JSX.Element {
  return <time dateTime={iso}>{dateTime(iso)}</time>;
}

/** It is hidden once it is stale, when it could only be wrong. */
export function Countdown({ seconds }: { readonly seconds: number }): JSX.Element {
  return <span class="countdown">{duration(seconds)}</span>;
}

export interface Row {
  readonly key: string;
  readonly class?: string | undefined;
  /** The first is the row's heading. */
  readonly cells: readonly ComponentChildren[];
}

interface TableProps {
  readonly label: string;
  readonly headings: readonly string[];
  readonly rows: readonly Row[];
  /** On a narrow screen each row becomes a block, unless the table is compact. */
  readonly compact?: boolean;
}

export function Table({ label, headings, rows, compact }: TableProps): JSX.Element {
  return (
    <table aria-label={label} class={compact ? "compact" : "folds"}>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ key, class: kind, cells: [first, ...cells] }) => (
          <tr key={key} class={kind}>
            <th scope="row">{first}</th>
            {cells.map((cell, at) => (
              <td key={headings[at + 1]} data-heading={headings[at + 1]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

interface Use {
  readonly period: string;
  /** Undefined while Redis is down. */
  readonly count?: number | undefined;
  readonly limit: number;
}

export function Meter({ period, count: calls, limit }: Use): JSX.Element | null {
  if (calls === undefined || limit < 0) return null;
  const share = limit === 0 ? 1 : calls / limit;
  return <meter aria-label={`Use of the ${period}`} value={share} low={0.8} high={0.999_999} optimum={0} />;
}

export function Counters({
  label,
  windows,
}: {
  readonly label: string;
  readonly windows: readonly (Use & { readonly resetSeconds?: number; readonly tag?: string | undefined })[];
}): JSX.Element {
  const rows = windows.map((window) => ({
    key: window.period,
    cells: [
      window.period,
      <Meter key="use" {...window} />,
      <>
        {window.count === undefined ? "unknown" : count(window.count)}{" "}
        <span class="quiet">{window.limit < 0 ? "with no limit" : `of ${count(window.limit)}`}</span>{" "}
        {window.tag && <span class="tag">{window.tag}</span>}
      </>,
      window.resetSeconds ? <Countdown key="reset" seconds={window.resetSeconds} /> : "",
    ],
  }));
  return <Table label={label} headings={["Period", "Use", "Calls", "Resets in"]} rows={rows} compact />;
}

interface ChoiceProps<T> {
  readonly label: string;
  readonly options: readonly (readonly [value: T, text: string])[];
  readonly chosen: T;
  onChoose(value: T): void;
}

export function Choice<T>({ label, options, chosen, onChoose }: ChoiceProps<T>): JSX.Element {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([value, text]) => (
        <button key={text} type="button" aria-pressed={value === chosen} onClick={() => onChoose(value)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}
