import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { answerTo, useLive } from "./answers.js";
import { type Failure, operator } from "./api.js";
import { LiveProblem, Problem, Quiet, Section, Table } from "./parts.js";
import { count, dateTime, duration } from "./wording.js";

const SHOWN = 25;
/** The next row slides under the pointer, so a double click would lift its penalty too. */
const PAUSE_AFTER_LIFT_MS = 1000;

interface Props {
  readonly changes: number;
  onChange(notice: string): void;
  onAdd(): void;
}

export function Penalties({ changes, onChange, onAdd }: Props): JSX.Element {
  const [search, setSearch] = useState("");
  const [refusal, setRefusal] = useState<Failure>();
  const addButton = useRef<HTMLButtonElement>(null);
  const { value: list, failure } = useLive(() => operator.listPenalties({ search, limit: SHOWN }), [search, changes]);

  const liftedAt = useRef(0);

  const lift = async (range: string): Promise<void> => {
    if (Date.now() < liftedAt.current + PAUSE_AFTER_LIFT_MS) return;
    liftedAt.current = Date.now();
    const { value, failure } = await answerTo(
      operator.removePenalties({ ranges: [range], reason: "lifted in the console" }),
    );
    setRefusal(failure);
    if (value === undefined) return;
    const sentences = [
      `The penalty on ${range} is lifted.`,
      ...(value.removed.some(({ inObp }) => inObp)
        ? ["OBP still enforces its own copy; remove that through its endpoint."]
        : []),
      ...value.stillCoveredBy.map((wider) => `The one on ${wider.range} still holds it.`),
    ];
    onChange(sentences.join(" "));
    // The button that had the focus is about to go.
    addButton.current?.focus();
  };

  const tools = (
    <div class="buttons">
      <input
        type="search"
        aria-label="Search penalties"
        placeholder="Search"
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
      />
      <button type="button" ref={addButton} onClick={onAdd}>
        Add a penalty
      </button>
    </div>
  );
  return (
    <Section title="Penalties" tools={tools}>
      <LiveProblem failure={failure} />
      <Problem failure={refusal} />
      {list?.total === 0 && <Quiet>{search === "" ? "No penalty is in force." : "No penalty matches."}</Quiet>}
      {list !== undefined && list.total > 0 && (
        <Table headings={["Address or range", "Time left", "Action", "Calls a minute", "Reason", "By"]}>
          {list.penalties.map(({ range, perMinuteLimit, expiresAt, reason, createdBy }) => (
            <tr key={range}>
              <th scope="row" class="id">
                {range}
              </th>
              <td title={`until ${dateTime(expiresAt)} UTC`}>
                {duration((Date.parse(expiresAt) - Date.now()) / 1000)}
              </td>
              <td>
                <button
                  type="button"
                  class="action"
                  aria-label={`Lift the penalty on ${range}`}
                  onClick={() => lift(range)}
                >
                  Lift
                </button>
              </td>
              <td>{count(perMinuteLimit)}</td>
              <td class="text reason">{reason}</td>
              <td class="text">{createdBy}</td>
            </tr>
          ))}
        </Table>
      )}
      {list !== undefined && list.total > SHOWN && (
        <Quiet>
          These are the {SHOWN} that end soonest, of {count(list.total)}.
        </Quiet>
      )}
    </Section>
  );
}
