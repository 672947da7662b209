import type { JSX, RefObject } from "preact";
import type { Record as LimitRecord } from "../gen/obp/limiter/v1/operator_pb.js";
import { onSubmit, useLive } from "./answers.js";
import { operator } from "./api.js";
import { LiveProblem, Quiet, Section, Table, Windows } from "./parts.js";
import { count, dateTime } from "./wording.js";

const SHOWN = 25;

interface Props {
  readonly consumer: string;
  readonly input: RefObject<HTMLInputElement | null>;
  onShow(consumer: string): void;
}

export function ConsumerSection({ consumer, input, onShow }: Props): JSX.Element {
  return (
    <Section title="Consumer">
      <form class="inline" onSubmit={onSubmit((field) => onShow(field("consumer")))}>
        <label class="grows">
          Id or name
          <input name="consumer" ref={input} required spellcheck={false} />
        </label>
        <button type="submit">Show</button>
      </form>
      {consumer === "" ? (
        <Quiet>Name a Consumer, or pick one from a list above.</Quiet>
      ) : (
        <Consumer key={consumer} consumer={consumer} />
      )}
    </Section>
  );
}

function Consumer({ consumer }: { readonly consumer: string }): JSX.Element {
  const { value, failure } = useLive(
    () => Promise.all([operator.getLimits({ consumer }), operator.listRecords({ consumer })]),
    [],
  );
  if (value === undefined) return failure ? <LiveProblem failure={failure} /> : <Quiet>Loading…</Quiet>;
  const [limits, { records }] = value;
  const active = new Set(limits.records.map(({ rateLimitingId }) => rateLimitingId));
  return (
    <>
      <LiveProblem failure={failure} />
      <h3>
        {records.find(({ consumerName }) => consumerName)?.consumerName}{" "}
        <span class="id quiet">{limits.consumerId}</span>
      </h3>
      {limits.notes.map((note) => (
        <Quiet key={note}>Note: {note}.</Quiet>
      ))}
      {limits.counters.length > 0 && <Windows windows={limits.counters} />}
      <h3>Records</h3>
      {active.size === 0 && <Quiet>None is active, so the default limits apply.</Quiet>}
      {records.length > 0 && (
        <Table headings={["Id", "Owner", "Dates (UTC)", "Limits"]}>
          {records.slice(0, SHOWN).map((record) => (
            <tr key={record.rateLimitingId}>
              <td class="id">{record.rateLimitingId}</td>
              <td>{record.source === "obp" ? "OBP" : "local"}</td>
              <td>
                {dateTime(record.fromDate)} to
                <br />
                {dateTime(record.toDate)}
              </td>
              <td class="text">
                {limitsOf(record)}
                {!active.has(record.rateLimitingId) && <span class="quiet"> (not active)</span>}
              </td>
            </tr>
          ))}
        </Table>
      )}
      {records.length > SHOWN && <Quiet>There are more; obp-limiter records list shows them all.</Quiet>}
    </>
  );
}

function limitsOf(record: LimitRecord): string {
  const limits = {
    second: record.perSecondCallLimit,
    minute: record.perMinuteCallLimit,
    hour: record.perHourCallLimit,
    day: record.perDayCallLimit,
    week: record.perWeekCallLimit,
    month: record.perMonthCallLimit,
  };
  const set = Object.entries(limits).filter(([, limit]) => limit !== -1);
  return set.map(([period, limit = 0]) => `${count(limit)} per ${period}`).join(", ") || "none";
}
