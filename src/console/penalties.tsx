import type { JSX } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Penalty, PenaltyList } from "../gen/obp/limiter/v1/operator_pb.js";
import { afterTyping, outcomeOf, refreshAll, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { Session, WriteButton, writeFailureText } from "./forms.js";
import { Countdown, Quiet, type Row, Section, Shown, Table } from "./parts.js";
import { type PenaltyDraft, secondsLeft } from "./penalty-dialog.js";
import { count, dateTime } from "./wording.js";

const SHOWN = 25;
/** A lifted row keeps its place this long, or the next would slide under the pointer and be lifted by mistake. */
const HOLD_ROWS_MS = 5000;

interface Actions {
  onEdit(draft: PenaltyDraft): void;
}

export function Penalties({ onEdit }: Actions): JSX.Element {
  const [search, setSearch] = useState("");
  const answer = useAnswer(
    async (options) => {
      if (search !== "") await afterTyping(options);
      return operator.listPenalties({ search, limit: SHOWN }, options);
    },
    [search],
  );
  const tools = (
    <div class="buttons">
      <input
        type="search"
        aria-label="Search penalties"
        placeholder="Address or reason"
        onInput={({ currentTarget }) => setSearch(currentTarget.value.trim())}
      />
      <WriteButton onClick={() => onEdit({ range: "" })}>Add a penalty</WriteButton>
    </div>
  );
  return (
    <Section title="Penalties" tools={tools}>
      <Shown answer={answer}>{(list) => <List list={list} isSearch={search !== ""} onEdit={onEdit} />}</Shown>
    </Section>
  );
}

function List({ list, isSearch, onEdit }: Actions & { list: PenaltyList; isSearch: boolean }): JSX.Element {
  const { announce } = useContext(Session);
  const [held, setHeld] = useState<readonly Penalty[]>([]);
  const [lifting, setLifting] = useState<readonly string[]>([]);
  useEffect(() => {
    const timer = held.length === 0 ? undefined : setTimeout(() => setHeld([]), HOLD_ROWS_MS);
    return () => clearTimeout(timer);
  }, [held]);
  // A Map keeps a key's first place and its last value.
  const shown = [...new Map([...held, ...list.penalties].map((penalty) => [penalty.range, penalty])).values()];

  const lift = async (range: string): Promise<void> => {
    setHeld(shown);
    setLifting((ranges) => [...ranges, range]);
    announce(await liftPenalty(range));
    setLifting((ranges) => ranges.filter((each) => each !== range));
    refreshAll();
  };

  const rowOf = (penalty: Penalty): Row => {
    const { range, perMinuteLimit, expiresAt, reason, createdBy } = penalty;
    const gone = !list.penalties.includes(penalty);
    const spent = gone || lifting.includes(range);
    return {
      key: range,
      class: gone ? "past" : undefined,
      cells: [
        <span key="range" class="id">
          {range}
        </span>,
        count(perMinuteLimit),
        <span key="left" title={`until ${dateTime(expiresAt)}`}>
          {gone ? "ended" : <Countdown seconds={secondsLeft(penalty, list)} />}
        </span>,
        reason,
        createdBy,
        <span key="actions" class="actions">
          <WriteButton
            class="small"
            label={`Change the penalty on ${range}`}
            spent={spent}
            onClick={() => onEdit(penalty)}
          >
            Change
          </WriteButton>
          <WriteButton class="small" label={`Lift the penalty on ${range}`} spent={spent} onClick={() => lift(range)}>
            Lift
          </WriteButton>
        </span>,
      ],
    };
  };

  if (shown.length === 0) return <Quiet>{isSearch ? "No penalty matches." : "No penalty is in force."}</Quiet>;
  return (
    <>
      <Table
        label="Penalties"
        headings={["Address or range", "Calls a minute", "Time left", "Reason", "By", "Actions"]}
        rows={shown.map(rowOf)}
      />
      {list.total > SHOWN && (
        <Quiet>
          These are {SHOWN} of {count(list.total)}. Search to find the others.
        </Quiet>
      )}
    </>
  );
}

/** Says what came of it. */
async function liftPenalty(range: string): Promise<string> {
  const { value, failure } = await outcomeOf(
    operator.removePenalties({ ranges: [range], reason: "lifted in the console" }),
  );
  if (failure !== undefined) return `Lifting the penalty on ${range} failed: ${writeFailureText(failure)}`;
  return [
    value.removed.length === 0 ? `${range} has no penalty any more.` : `The penalty on ${range} is lifted.`,
    ...(value.removed.some(({ inObp }) => inObp)
      ? ["OBP still enforces its own copy; remove that through its endpoint."]
      : []),
    ...value.stillCoveredBy.map((wider) => `The one on ${wider.range} still holds it.`),
  ].join(" ");
}
