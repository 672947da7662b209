import type { JSX } from "preact";
import type { NearLimit } from "../gen/obp/limiter/v1/usage_pb.js";
import { SLOW_MS, useAnswer } from "./answers.js";
import { usage } from "./api.js";
import { Meter, Quiet, type Row, Section, Shown, Table, Time } from "./parts.js";
import { ConsumerLink } from "./places.js";
import { count } from "./wording.js";

const AT_LEAST_PERCENT = 50;
const SHOWN = 10;

export function NearLimits(): JSX.Element {
  const answer = useAnswer(
    (options) => usage.listNearLimits({ atLeastPercent: AT_LEAST_PERCENT, limit: SHOWN + 1 }, options),
    [],
    SLOW_MS,
  );
  return (
    <Section title="Near a limit">
      <Shown answer={answer}>
        {({ consumers }) =>
          consumers.length === 0 ? (
            <Quiet>No Consumer has used {AT_LEAST_PERCENT}% of an hour's, day's, week's or month's limit.</Quiet>
          ) : (
            <>
              <Table
                label="Consumers near a limit"
                headings={["Consumer", "Used", "Calls", "Runs out", "Resets"]}
                rows={consumers.slice(0, SHOWN).map(rowOf)}
              />
              {consumers.length > SHOWN && (
                <Quiet>
                  These are the nearest {SHOWN}. <code>obp-limiter limits near</code> lists more.
                </Quiet>
              )}
            </>
          )
        }
      </Shown>
    </Section>
  );
}

function rowOf(near: NearLimit): Row {
  const { consumerId, consumerName, group, period, limit, percent, runsOutAt, resetsAt } = near;
  const pace = runsOutAt === undefined ? "not at this pace" : <Time iso={runsOutAt} />;
  return {
    key: consumerId,
    cells: [
      <ConsumerLink key="name" id={consumerId} name={consumerName} />,
      <span key="used" class="share">
        <Meter {...near} /> {percent}%
      </span>,
      `${count(near.count)} of ${count(limit)} per ${period}${group && ` in ${group}`}`,
      near.count >= limit ? <b class="bad">has run out</b> : pace,
      <Time key="resets" iso={resetsAt} />,
    ],
  };
}
