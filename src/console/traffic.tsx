import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Caller, Traffic } from "../gen/obp/limiter/v1/operator_pb.js";
import { OUTCOMES } from "../policy/call.js";
import { useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { Chart, Totals } from "./chart.js";
import { WriteButton } from "./forms.js";
import { Choice, Quiet, Section, Shown } from "./parts.js";
import { ConsumerLink } from "./places.js";
import { callsText, clockTime, count } from "./wording.js";

const SPANS = [1, 5, 15].map((minutes) => [minutes, `${minutes} min`] as const);

const LISTS = [
  ["busiestAddresses", "Busiest addresses", "No calls."],
  ["busiestNetworks", "Busiest networks", "No calls."],
  ["refusedAddresses", "Most refused addresses", "Nobody was refused."],
  ["busiestConsumers", "Busiest Consumers", "No Consumer called."],
  ["refusedConsumers", "Most refused Consumers", "No Consumer was refused."],
  ["shadowTrips", "Tripping in shadow mode", "Nobody tripped."],
] as const;

interface Actions {
  onPenalise(range: string): void;
}

export function LiveTraffic({ onPenalise }: Actions): JSX.Element {
  const [minutes, setMinutes] = useState(5);
  const answer = useAnswer((options) => operator.getTraffic({ minutes }, options), [minutes]);
  const spans = <Choice label="How far back" options={SPANS} chosen={minutes} onChoose={setMinutes} />;
  return (
    <Section title="Traffic" tools={spans}>
      <Shown answer={answer}>{(traffic) => <Figures traffic={traffic} onPenalise={onPenalise} />}</Shown>
    </Section>
  );
}

function Figures({ traffic, onPenalise }: Actions & { readonly traffic: Traffic }): JSX.Element {
  const { allowed = 0, warned = 0, refused = 0, incomplete = false } = traffic.totals ?? {};
  const bars = traffic.steps.map((step) => ({
    key: step.from,
    title: `${clockTime(step.from)}: ${OUTCOMES.map((outcome) => `${outcome} ${callsText(step[outcome], step.incomplete)}`).join(", ")}`,
    parts: { allowed: step.allowed, warned: step.warned, refused: step.refused },
    incomplete: step.incomplete,
  }));
  const total = (calls: number): string => callsText(calls, incomplete);
  return (
    <>
      {incomplete && <p class="warning">Calls are missing where the chart is hatched: Redis was down, or lost data.</p>}
      <Totals totals={{ allowed: total(allowed), warned: total(warned), refused: total(refused) }} />
      <Chart
        label={allowed + warned + refused === 0 && !incomplete ? "No calls in this time." : "Calls in each 10 seconds"}
        bars={bars}
        axis={[clockTime(bars[0]?.key), clockTime(bars.at(-1)?.key)]}
      />
      <div class="lists">
        {LISTS.map(([list, title, none]) => (
          <div key={list}>
            <h3>{title}</h3>
            {traffic[list].length === 0 && <Quiet>{incomplete ? "None is on record." : none}</Quiet>}
            <ol aria-label={title}>
              {traffic[list].map((caller) => (
                <Entry
                  key={[caller.address, caller.consumerId, caller.limiter, caller.scope].join()}
                  caller={caller}
                  onPenalise={onPenalise}
                />
              ))}
            </ol>
          </div>
        ))}
      </div>
      <Quiet>
        Of all replicas. The lists' counts are estimates, never too high. Warned calls were over a limit that is in
        shadow mode.
      </Quiet>
    </>
  );
}

function Entry({ caller, onPenalise }: Actions & { readonly caller: Caller }): JSX.Element {
  const { address, consumerId, consumerName, estimatedCalls, penalised, limiter, scope } = caller;
  return (
    <li>
      <span class="who">
        {consumerId === undefined ? (
          <span class="id">{address ?? "no address"}</span>
        ) : (
          <ConsumerLink id={consumerId} name={consumerName} />
        )}
        {limiter && <span class="quiet"> {scope ?? limiter}</span>} {penalised && <span class="tag">penalised</span>}
      </span>
      <span class="calls">≥ {count(estimatedCalls)}</span>
      {address !== undefined && (
        <WriteButton
          class="small"
          label={penalised ? `Change how ${address} is penalised` : `Penalise ${address}`}
          onClick={() => onPenalise(address)}
        >
          {penalised ? "Change" : "Penalise"}
        </WriteButton>
      )}
    </li>
  );
}
