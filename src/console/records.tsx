import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ConsumerLimits, Record as LimitRecord } from "../gen/obp/limiter/v1/operator_pb.js";
import { UNLIMITED } from "../policy/periods.js";
import { SLOW_MS, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { Quiet, type Row, Section, Shown, Table, Time } from "./parts.js";
import { count, limitsText } from "./wording.js";

const INACTIVE_SHOWN = 3;

export function Records({ limits }: { readonly limits: ConsumerLimits }): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  const active = limits.records.map(({ rateLimitingId }) => rateLimitingId);
  const answer = useAnswer(
    (options) => operator.listRecords({ consumer: limits.consumerId, activeFirst: true }, options),
    active,
    SLOW_MS,
  );
  const rowOf = (record: LimitRecord): Row => {
    const { rateLimitingId = "", source, fromDate = "", toDate = "" } = record;
    const isActive = active.includes(rateLimitingId);
    const inactive = fromDate > limits.at ? "to come" : toDate < limits.at ? "ended" : "not applied";
    return {
      key: rateLimitingId,
      class: isActive ? undefined : "past",
      cells: [
        limitsOf(record),
        isActive ? <b class="good">active</b> : inactive,
        <Time key="from" iso={fromDate} />,
        <Time key="to" iso={toDate} />,
        source === "obp" ? "OBP" : "local",
        <span key="id" class="id">
          {rateLimitingId}
        </span>,
      ],
    };
  };
  return (
    <Section title="Records">
      <Shown answer={answer}>
        {({ records, total }) => {
          const shown = showsAll ? records : records.slice(0, active.length + INACTIVE_SHOWN);
          return (
            <>
              {active.length === 0 && <Quiet>No record is active.</Quiet>}
              {total > 0 && (
                <Table
                  label="Records"
                  headings={["Limits", "State", "From", "To", "Owner", "Id"]}
                  rows={shown.map(rowOf)}
                />
              )}
              {shown.length < total && (
                <Quiet>
                  These are {count(shown.length)} of {count(total)}.{" "}
                  {showsAll ? (
                    <>
                      <code>obp-limiter records list</code> shows them all.
                    </>
                  ) : (
                    <button type="button" class="link" onClick={() => setShowsAll(true)}>
                      Show more
                    </button>
                  )}
                </Quiet>
              )}
            </>
          );
        }}
      </Shown>
    </Section>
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
  return (
    limitsText(Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== UNLIMITED))) || "no limits"
  );
}
