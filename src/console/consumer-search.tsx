import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { afterTyping, SLOW_MS, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { focus, onSubmit } from "./forms.js";
import { Quiet, Section, Shown } from "./parts.js";
import { ConsumerLink, consumerHash } from "./places.js";
import { count } from "./wording.js";

/** With `listsAll`, an empty search lists Consumers too. */
export function ConsumerSearch({ listsAll }: { readonly listsAll: boolean }): JSX.Element {
  const [{ search, entered }, setSearch] = useState({ search: "", entered: false });
  const form = (
    <form class="search" onSubmit={onSubmit((field) => setSearch({ search: field("search"), entered: true }))}>
      <input
        type="search"
        name="search"
        ref={listsAll ? focus : null}
        aria-label="Name or id"
        placeholder="Part of a name, or an id"
        autocomplete="off"
        spellcheck={false}
        onInput={({ currentTarget }) => setSearch({ search: currentTarget.value.trim(), entered: false })}
      />
    </form>
  );
  return (
    <Section title="Find a Consumer" tools={form}>
      {(listsAll || search !== "") && <Matches search={search} entered={entered} />}
    </Section>
  );
}

function Matches({ search, entered }: { readonly search: string; readonly entered: boolean }): JSX.Element {
  const answer = useAnswer(
    (options) => afterTyping(options).then(() => operator.listConsumers({ search }, options)),
    [search],
    SLOW_MS,
  );
  const only = answer.value?.total === 1 ? answer.value.consumers[0]?.consumerId : undefined;
  useEffect(() => {
    if (entered && only !== undefined) location.hash = consumerHash(only);
  }, [entered, only]);
  return (
    <>
      <Shown answer={answer}>
        {({ consumers, total }) => (
          <>
            <ul class="matches" aria-label="Consumers">
              {consumers.map(({ consumerId, consumerName }) => (
                <li key={consumerId}>
                  <ConsumerLink id={consumerId} name={consumerName} />
                  {consumerName && <span class="id quiet">{consumerId}</span>}
                </li>
              ))}
            </ul>
            {total === 0 && <Quiet>None found. The limiter knows those that have a record or have called.</Quiet>}
            {total > consumers.length && (
              <Quiet>
                These are {consumers.length} of {count(total)}. Type more to narrow them.
              </Quiet>
            )}
          </>
        )}
      </Shown>
      {search !== "" && (answer.state === "failed" || answer.value?.total === 0) && (
        <p>
          <ConsumerLink id={search} name={`Open “${search}” as an id`} />
        </p>
      )}
    </>
  );
}
