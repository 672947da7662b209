import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Explanation } from "../gen/obp/limiter/v1/operator_pb.js";
import { explanationFields } from "../listeners/operator/explanation-text.js";
import { type Answer, answerTo, onSubmit } from "./answers.js";
import { operator } from "./api.js";
import { Problem, Quiet, Section, Windows } from "./parts.js";

export function Explain(): JSX.Element {
  const [{ value, failure }, setAnswer] = useState<Answer<Explanation>>({});
  const submit = onSubmit(async (field) => {
    const headers = field("headers")
      .split("\n")
      .filter((line) => line.trim() !== "");
    setAnswer(
      await answerTo(operator.explain({ method: field("method"), path: field("path"), from: field("from"), headers })),
    );
  });
  return (
    <Section title="Explain a request">
      {/* A header may be a credential, which the browser must not keep or spell-check. */}
      <form class="inline" onSubmit={submit} autocomplete="off" spellcheck={false}>
        <label>
          Method
          <select name="method">
            {["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"].map((method) => (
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
        <label class="grows wide">
          Headers, one to a line
          <textarea name="headers" rows={2} placeholder="DirectLogin: token=…" />
        </label>
        <button type="submit">Explain</button>
      </form>
      <Problem failure={failure} />
      <div aria-live="polite">
        {value ? (
          <Result explanation={value} />
        ) : (
          !failure && <Quiet>It says what the request would meet, and counts nothing.</Quiet>
        )}
      </div>
    </Section>
  );
}

function Result({ explanation }: { readonly explanation: Explanation }): JSX.Element {
  const { windows } = explanation;
  return (
    <>
      <dl class="facts">
        {explanationFields(explanation).map(([name, text]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      {windows.length > 0 && <Windows windows={windows} withSubjects />}
    </>
  );
}
