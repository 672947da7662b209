// The console: a client of the operator API, which decides everything.
import { type JSX, render } from "preact";
import { useRef, useState } from "preact/hooks";
import { onSubmit, useLive } from "./answers.js";
import { operator, signIn } from "./api.js";
import { ConsumerSection } from "./consumer.js";
import { Explain } from "./explain.js";
import { Health } from "./health.js";
import { Problem, Quiet, Section } from "./parts.js";
import { Penalties } from "./penalties.js";
import { PenaltyDialog } from "./penalty-dialog.js";
import { LiveTraffic } from "./traffic.js";

const NOTICE_MS = 15_000;

const focus = (input: HTMLInputElement | null): void => input?.focus();

function Console(): JSX.Element {
  const [signIns, setSignIns] = useState(0);
  const { value: status, failure } = useLive(() => operator.getStatus({}), [signIns]);
  const submitToken = onSubmit((field) => {
    signIn(field("token"));
    setSignIns(signIns + 1);
  });
  return (
    <>
      <header>
        <h1>
          obp-limiter <span class="quiet">{status?.version}</span>
        </h1>
        {status && !failure && <Health status={status} />}
        {!failure?.needsToken && <Problem failure={failure} />}
      </header>
      <main>
        {failure?.needsToken ? (
          <Section title="Sign in">
            <form class="inline" onSubmit={submitToken}>
              <label class="grows">
                Operator token
                <input ref={focus} name="token" type="password" pattern="\s*[!-~]+\s*" autocomplete="off" required />
              </label>
              <button type="submit" class="main">
                Sign in
              </button>
            </form>
            {signIns > 0 ? (
              <Problem failure={{ ...failure, message: "That token is not one of operator.tokens." }} />
            ) : (
              <Quiet>One of operator.tokens. The page forgets it when you leave.</Quiet>
            )}
          </Section>
        ) : (
          status && <Sections />
        )}
      </main>
    </>
  );
}

function Sections(): JSX.Element {
  const [{ changes, notice }, setChange] = useState({ changes: 0, notice: "" });
  const [penalising, setPenalising] = useState<string>();
  const [consumer, setConsumer] = useState("");
  const consumerInput = useRef<HTMLInputElement>(null);
  const noticeTimer = useRef<number>(undefined);
  const onChange = (notice: string): void => {
    setChange((last) => ({ changes: last.changes + 1, notice }));
    clearTimeout(noticeTimer.current);
    noticeTimer.current = setTimeout(() => setChange((last) => ({ ...last, notice: "" })), NOTICE_MS);
  };
  const showConsumer = (consumerId: string): void => {
    setConsumer(consumerId);
    if (consumerInput.current === null) return;
    consumerInput.current.value = consumerId;
    consumerInput.current.focus();
  };
  return (
    <>
      <LiveTraffic changes={changes} onPenalise={setPenalising} onShowConsumer={showConsumer} />
      <Penalties changes={changes} onChange={onChange} onAdd={() => setPenalising("")} />
      <div class="halves">
        <ConsumerSection consumer={consumer} input={consumerInput} onShow={setConsumer} />
        <Explain />
      </div>
      {penalising !== undefined && (
        <PenaltyDialog range={penalising} onChange={onChange} onClose={() => setPenalising(undefined)} />
      )}
      <p class="notice" role="status">
        {notice}
      </p>
    </>
  );
}

render(<Console />, document.body);
