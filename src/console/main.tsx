// The console: a client of the operator API, which decides everything.
import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { refreshAll, useAnswer } from "./answers.js";
import { operator, setToken } from "./api.js";
import { ConsumerPanel } from "./consumer.js";
import { ConsumerSearch } from "./consumer-search.js";
import { Explain } from "./explain.js";
import { focus, onSubmit, Session } from "./forms.js";
import { Health } from "./health.js";
import { NearLimits } from "./near-limits.js";
import { Problem, Quiet, Section, Shown } from "./parts.js";
import { Penalties } from "./penalties.js";
import { PenaltyDialog, type PenaltyDraft } from "./penalty-dialog.js";
import { type Place, usePlace, VIEWS } from "./places.js";
import { LiveTraffic } from "./traffic.js";

const NOTICE_MS = 15_000;

function Console(): JSX.Element {
  const [{ attempt, hasToken }, setSignIn] = useState({ attempt: 0, hasToken: false });
  const place = usePlace();
  const answer = useAnswer(
    (options) => Promise.all([operator.getStatus({}, options), operator.getAccess({}, options)]),
    [attempt],
  );
  // The panels that ask seldom learn at once that the limiter, or a part that it needs, has gone or is back.
  useEffect(refreshAll, [answer.state === "stale", answer.value?.[0].parts.map(({ state }) => state).join()]);
  const signIn = (token: string): void => {
    setToken(token);
    setSignIn({ attempt: attempt + 1, hasToken: token !== "" });
  };
  const needsToken = answer.failure?.needsToken;
  const [status, access] = (!needsToken && answer.value) || [];
  return (
    <>
      <header>
        <div class="bar">
          <h1>
            obp-limiter <span class="quiet">{status?.version}</span>
          </h1>
          {access && (
            <>
              <nav>
                {Object.entries(VIEWS).map(([view, title]) => (
                  <a key={view} href={`#${view}`} aria-current={view === place.view && "page"}>
                    {title}
                  </a>
                ))}
              </nav>
              <div class="who-am-i">
                <span>
                  <span class="quiet">{access.hasToken ? "Signed in as" : "No token needed:"}</span> {access.name}{" "}
                  {access.readOnly && <span class="tag">read-only</span>}
                </span>
                {access.hasToken && (
                  <button type="button" class="small" onClick={() => signIn("")}>
                    Sign out
                  </button>
                )}
              </div>
            </>
          )}
        </div>
        {!needsToken && <Shown answer={answer}>{([status]) => <Health status={status} />}</Shown>}
      </header>
      <main>
        {needsToken && <SignIn rejected={hasToken} onSignIn={signIn} />}
        {access && status && <Views place={place} readOnly={access.readOnly} mode={status.mode} />}
      </main>
    </>
  );
}

function SignIn({ rejected, onSignIn }: { readonly rejected: boolean; onSignIn(token: string): void }): JSX.Element {
  return (
    <Section title="Sign in">
      <form class="inline" onSubmit={onSubmit((field) => onSignIn(field("token")))}>
        <label class="grows">
          Operator token
          <input ref={focus} name="token" type="password" pattern="\s*[!-~]+\s*" autocomplete="off" required />
        </label>
        <button type="submit" class="main">
          Sign in
        </button>
      </form>
      <Problem>{rejected && "That token is not one of operator.tokens."}</Problem>
      <Quiet>Use one of operator.tokens. The page forgets it when you sign out, reload or leave.</Quiet>
    </Section>
  );
}

interface ViewsProps {
  readonly place: Place;
  readonly readOnly: boolean;
  readonly mode: string;
}

function Views({ place, readOnly, mode }: ViewsProps): JSX.Element {
  const { view, consumer } = place;
  const [notice, setNotice] = useState({ text: "" });
  useEffect(() => {
    const timer = notice.text === "" ? undefined : setTimeout(() => setNotice({ text: "" }), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  useEffect(() => void scrollTo(0, 0), [view, consumer]);
  return (
    <Session.Provider value={{ readOnly, mode, announce: (text) => setNotice({ text }) }}>
      {view === "overview" && <Overview />}
      {view === "consumers" && (
        <div key={consumer}>
          <ConsumerSearch listsAll={consumer === ""} />
          {consumer !== "" && <ConsumerPanel consumer={consumer} />}
        </div>
      )}
      {/* Only hidden, so that what was typed is there on coming back. */}
      <div hidden={view !== "explain"}>
        <Explain />
      </div>
      <p class="notice" role="status" aria-label="Last action">
        {notice.text}
      </p>
    </Session.Provider>
  );
}

function Overview(): JSX.Element {
  const [draft, setDraft] = useState<PenaltyDraft>();
  return (
    <>
      <LiveTraffic onPenalise={(range) => setDraft({ range })} />
      <NearLimits />
      <Penalties onEdit={setDraft} />
      {draft && <PenaltyDialog draft={draft} onClose={() => setDraft(undefined)} />}
    </>
  );
}

render(<Console />, document.body);
