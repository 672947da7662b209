// A Consumer's panel.
import type { JSX } from "preact";
import { useContext, useState } from "preact/hooks";
import type { ConsumerLimits, GroupLimits, Override } from "../gen/obp/limiter/v1/operator_pb.js";
import { PERIODS, UNLIMITED } from "../policy/periods.js";
import { ONCE, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { Session, WriteButton } from "./forms.js";
import { overrideText, RestoreDialog, SetDialog, SuspendDialog } from "./override-dialogs.js";
import { Counters, Notes, Quiet, type Row, Section, Shown, Table, Time } from "./parts.js";
import { Records } from "./records.js";
import { Usage } from "./usage.js";
import { dateTime } from "./wording.js";

const SAID_IN_WARNINGS = /^Redis is down|so it is taken as an id$/;

/** An override is one to remove. */
type Action = "suspend" | "set" | Override;

export function ConsumerPanel({ consumer }: { readonly consumer: string }): JSX.Element {
  const answer = useAnswer((options) => operator.getLimits({ consumer }, options), []);
  // The limits have a name only if a record gives it.
  const found = useAnswer((options) => operator.listConsumers({ search: consumer, limit: 1 }, options), [], ONCE);
  const [action, setAction] = useState<Action>();
  const limits = answer.value;
  const lookedUp = found.value?.consumers.find(({ consumerId }) => consumerId === limits?.consumerId);
  const name = limits?.consumerName ?? lookedUp?.consumerName ?? consumer;
  const dialog = limits && { limits, name, onClose: () => setAction(undefined) };
  const tools = limits && (
    <div class="buttons">
      <WriteButton onClick={() => setAction("set")}>Set limits</WriteButton>
      <WriteButton class="danger" onClick={() => setAction("suspend")}>
        Suspend
      </WriteButton>
    </div>
  );
  return (
    <>
      <Section title={name} tools={tools}>
        <Shown answer={answer}>{(limits) => <Standing limits={limits} onRestore={setAction} />}</Shown>
      </Section>
      {/* Even if it is unknown: one that left long ago is known to the history alone. */}
      {limits && <Usage consumer={limits.consumerId} name={name} />}
      {limits && !limits.unknownConsumer && <Records limits={limits} />}
      {dialog && action === "suspend" && <SuspendDialog {...dialog} />}
      {dialog && action === "set" && <SetDialog {...dialog} />}
      {dialog && typeof action === "object" && <RestoreDialog {...dialog} override={action} />}
    </>
  );
}

interface StandingProps {
  readonly limits: ConsumerLimits;
  onRestore(override: Override): void;
}

function Standing({ limits, onRestore }: StandingProps): JSX.Element {
  const { consumerId, suspended, overrides, groups, notes, redisDown, unknownConsumer } = limits;
  const { mode } = useContext(Session);
  const rowOf = (override: Override): Row => ({
    key: override.id,
    cells: [
      <>
        {overrideText(override)} {!override.active && <span class="tag">not started</span>}
      </>,
      <Time key="from" iso={override.fromDate} />,
      override.toDate === undefined ? "it is restored" : dateTime(override.toDate),
      override.reason,
      override.createdBy,
      <span key="actions" class="actions">
        <WriteButton class="small" label={`Restore: ${overrideText(override)}`} onClick={() => onRestore(override)}>
          Restore
        </WriteButton>
      </span>,
    ],
  });
  return (
    <>
      <p class="id quiet">{consumerId}</p>
      {suspended && (
        <p class="problem">
          <b>Suspended.</b> Its limits are 0 until the suspension ends or is restored.
        </p>
      )}
      {mode !== "enforce" && <p class="warning">The mode is {mode}, so calls over these limits are still served.</p>}
      {unknownConsumer && <p class="warning">This Consumer has no record and no counter. Check the spelling.</p>}
      {redisDown && <p class="warning">Redis is down, so the counts are unknown. The limits are as shown.</p>}
      <Notes notes={notes.filter((note) => !SAID_IN_WARNINGS.test(note))} />
      {overrides.length > 0 && (
        <>
          <h3>Overrides</h3>
          <Table
            label="Overrides"
            headings={["Override", "From", "Until", "Reason", "By", "Actions"]}
            rows={overrides.map(rowOf)}
          />
        </>
      )}
      <div class="halves">
        <Allowance of={limits} overrides={overrides} />
        <div>
          {groups.map((group) => (
            <Allowance key={group.group} of={group} overrides={overrides} />
          ))}
        </div>
      </div>
    </>
  );
}

/** The quota's limits and counters, or a group's. */
function Allowance({
  of,
  overrides,
}: {
  of: ConsumerLimits | GroupLimits;
  overrides: readonly Override[];
}): JSX.Element {
  const group = "group" in of ? of : undefined;
  const title = group ? `Group ${group.group}` : "Quota";
  const applied = overrides.filter((override) => override.active && override.group === group?.group);
  const windows = PERIODS.map(({ name }) => ({
    ...of.counters.find(({ period }) => period === name),
    period: name,
    limit: of.limits?.[name] ?? UNLIMITED,
    tag: applied.some(({ limits }) => limits?.[name] !== undefined) ? "override" : undefined,
  })).filter(({ limit, tag }) => group === undefined || limit !== UNLIMITED || tag);
  return (
    <div>
      <h3>
        {title} {group?.mode === "shadow" && <span class="tag">shadow mode</span>}
      </h3>
      {windows.length === 0 ? <Quiet>It has no limits.</Quiet> : <Counters label={title} windows={windows} />}
    </div>
  );
}
