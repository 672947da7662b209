import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Caller, Traffic } from "../gen/obp/limiter/v1/operator_pb.js";
import { useLive } from "./answers.js";
import { operator } from "./api.js";
import { Chart, OUTCOMES } from "./chart.js";
import { LiveProblem, Quiet, Section } from "./parts.js";
import { count } from "./wording.js";

interface Actions {
  onPenalise(address: string): void;
  onShowConsumer(consumerId: string): void;
}

export function LiveTraffic({ changes, ...actions }: Actions & { readonly changes: number }): JSX.Element {
  const [minutes, setMinutes] = useState(5);
  const { value: traffic, failure } = useLive(() => operator.getTraffic({ minutes }), [minutes, changes]);
  const spans = (
    <fieldset class="choice" aria-label="How far back">
      {[1, 5, 15].map((span) => (
        <button key={span} type="button" aria-pressed={span === minutes} onClick={() => setMinutes(span)}>
          {span} min
        </button>
      ))}
    </fieldset>
  );
  return (
    <Section title="Traffic" tools={spans}>
      <LiveProblem failure={failure} />
      {traffic ? (
        <div class={failure && "stale"}>
          <Figures traffic={traffic} {...actions} />
        </div>
      ) : (
        !failure && <Quiet>Loading…</Quiet>
      )}
    </Section>
  );
}

function Figures({ traffic, ...actions }: Actions & { readonly traffic: Traffic }): JSX.Element {
  return (
    <>
      <dl class="totals">
        {OUTCOMES.map((outcome) => (
          <div key={outcome} class={outcome}>
            <dt>{outcome}</dt>
            <dd>{count(traffic.totals?.[outcome] ?? 0)}</dd>
          </div>
        ))}
      </dl>
      <Chart steps={traffic.steps} />
      <div class="lists">
        <List title="Busiest addresses" callers={traffic.busiestAddresses} none="No calls." {...actions} />
        <List
          title="Most refused addresses"
          callers={traffic.refusedAddresses}
          none="Nobody was refused."
          {...actions}
        />
        <List title="Tripping in shadow mode" callers={traffic.shadowTrips} none="Nobody tripped." {...actions} />
        <List title="Busiest Consumers" callers={traffic.busiestConsumers} none="No Consumer called." {...actions} />
        <List
          title="Most refused Consumers"
          callers={traffic.refusedConsumers}
          none="No Consumer was refused."
          {...actions}
        />
      </div>
      <Quiet>
        Of all replicas. The lists' counts are estimates, never too high. Warned calls were over a limit that is in
        shadow mode.
      </Quiet>
    </>
  );
}

interface ListProps extends Actions {
  readonly title: string;
  readonly callers: readonly Caller[];
  readonly none: string;
}

function List({ title, callers, none, onPenalise, onShowConsumer }: ListProps): JSX.Element {
  return (
    <div>
      <h3>{title}</h3>
      {callers.length === 0 && <Quiet>{none}</Quiet>}
      <ol aria-label={title}>
        {callers.map(({ address, consumerId, consumerName, estimatedCalls, penalised, limiter, scope }) => (
          <li key={[address, consumerId, limiter, scope].join()}>
            <span class="who">
              {consumerId === undefined ? (
                <span class="id">{address ?? "no address"}</span>
              ) : (
                <button type="button" class="link" title={consumerId} onClick={() => onShowConsumer(consumerId)}>
                  {consumerName ?? consumerId}
                </button>
              )}
              {limiter && <span class="quiet"> {scope ?? limiter}</span>}
            </span>
            <span class="calls">≥ {count(estimatedCalls)}</span>
            {/* One button in both states, so that it keeps the keyboard's focus. */}
            {address !== undefined && (
              <button
                type="button"
                class="action"
                aria-label={penalised ? `${address} is penalised` : `Penalise ${address}`}
                aria-disabled={penalised}
                onClick={() => penalised || onPenalise(address)}
              >
                {penalised ? "penalised" : "Penalise"}
              </button>
            )}
          </li>
        ))}
      </ol>
    </div>
  );
}
