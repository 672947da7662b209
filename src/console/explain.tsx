import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Explanation } from "../gen/obp/limiter/v1/operator_pb.js";
import { explanationFields } from "../listeners/operator/explanation-text.js";
import { ONCE, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { type Fields, onSubmit } from "./forms.js";
import { Counters, Quiet, Section, Shown } from "./parts.js";
import { clockTime } from "./wording.js";

export function Explain(): JSX.Element {
  const [asked, setAsked] = useState<{ readonly field: Fields; readonly turn: number }>();
  return (
    <Section title="Explain a request">
      {/* A header or a body may hold a credential, which the browser must not keep or spell-check. */}
      <form
        class="inline"
        onSubmit={onSubmit((field) => setAsked({ field, turn: (asked?.turn ?? 0) + 1 }))}
        onInput={() => setAsked(undefined)}
        autocomplete="off"
        spellcheck={false}
      >
        <label>
          Method
          <select name="method">
            {["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"].map((method) => (
              <option key={method}>{method}</option>
            ))}
          </select>
        </label>
        <label class="grows">
          Path
          <input name="path" defaultValue="/obp/v6.0.0/banks" required />
        </label>
        <label>
          From address
          <input name="from" defaultValue="127.0.0.1" size={15} />
        </label>
        <label>
          As Consumer (optional)
          <input name="consumer" placeholder="Id or name" />
        </label>
        <div class="halves">
          <label>
            Headers, one to a line
            <textarea name="headers" rows={3} placeholder="DirectLogin: token=…" />
          </label>
          <label>
            Body, for a login that names its account there
            <textarea name="body" rows={3} placeholder='{"username": "…"}' />
          </label>
        </div>
        <button type="submit" class="main">
          Explain
        </button>
      </form>
      <div aria-live="polite">
        {asked ? <Asked {...asked} /> : <Quiet>It says what the request would meet now, and counts nothing.</Quiet>}
      </div>
    </Section>
  );
}

function Asked({ field, turn }: { readonly field: Fields; readonly turn: number }): JSX.Element {
  const request = {
    method: field("method"),
    path: field("path"),
    from: field("from"),
    headers: field("headers")
      .split("\n")
      .filter((line) => line.trim() !== ""),
    body: field("body"),
    consumer: field("consumer"),
  };
  const answer = useAnswer((options) => operator.explain(request, options), [turn], ONCE);
  return <Shown answer={answer}>{(explanation, at) => <Result explanation={explanation} at={at} />}</Shown>;
}

function Result({ explanation, at }: { readonly explanation: Explanation; readonly at: string }): JSX.Element {
  const { windows, verdict, failOpens } = explanation;
  const mark = verdict === "allowed" ? (failOpens.length > 0 ? "warned" : "ok") : verdict;
  return (
    <>
      <dl class={`facts ${mark}`}>
        {[...explanationFields(explanation), ["As of", clockTime(at)]].map(([name, text]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      {[...new Set(windows.map(({ subject }) => subject))].map((subject) => (
        <div key={subject}>
          <h3>
            Counter <span class="id quiet">{subject}</span>
          </h3>
          <Counters label={subject} windows={windows.filter((window) => window.subject === subject)} />
        </div>
      ))}
    </>
  );
}
