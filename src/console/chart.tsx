import type { JSX } from "preact";
import { count } from "./wording.js";

/** A limit further above the calls than this would flatten the bars, so it is only named. */
const MOST_HEADROOM = 5;

export interface Bar {
  readonly key: string;
  readonly title: string;
  /** Calls by outcome, from the bottom up. */
  readonly parts: Readonly<Record<string, number>>;
  readonly limit?: number | undefined;
  /** What counts against the limit, where that is not the calls served. */
  readonly cost?: number | undefined;
  /** The true counts may be higher. */
  readonly incomplete?: boolean;
  readonly onClick?: (() => void) | undefined;
}

interface Props {
  readonly label: string;
  readonly bars: readonly Bar[];
  /** How many bars the width is for. */
  readonly slots?: number;
  readonly axis: readonly [start: string, end: string];
}

export function Chart({ label, bars, slots = bars.length, axis: [start, end] }: Props): JSX.Element {
  const peak = Math.max(0, ...bars.map(({ parts, cost = 0 }) => Math.max(sum(Object.values(parts)), cost)));
  const limits = bars.flatMap(({ limit }) => limit ?? []);
  const top = Math.max(peak, ...limits.filter((limit) => peak === 0 || limit <= peak * MOST_HEADROOM));
  const above = limits.filter((limit) => limit > top);
  const share = (calls: number): string => `${(100 * calls) / Math.max(top, 1)}%`;
  return (
    <figure>
      <figcaption class="axis quiet">
        <span>
          {label}
          {top > 0 && `, from 0 to ${count(top)}`}
        </span>
        {above.length > 0 && <span>The limit of {count(Math.min(...above))} is above the chart</span>}
      </figcaption>
      <div class="chart" role="img" aria-label={label} style={{ "--slots": `${slots}` }}>
        {bars.map(({ key, title, parts, limit, cost, incomplete, onClick }) => (
          // The keyboard has other ways to what a click on a bar opens.
          <button
            key={key}
            type="button"
            tabIndex={-1}
            disabled={onClick === undefined}
            class={incomplete ? "incomplete" : undefined}
            title={title}
            onClick={onClick}
          >
            {Object.entries(parts).map(
              ([outcome, calls]) =>
                calls > 0 && <span key={outcome} class={outcome} style={{ height: share(calls) }} />,
            )}
            {cost !== undefined && <i class="cost" style={{ bottom: share(cost) }} />}
            {limit !== undefined && limit <= top && <i class="limit" style={{ bottom: share(limit) }} />}
          </button>
        ))}
      </div>
      <div class="axis quiet">
        <span>{start}</span>
        <span>{end}</span>
      </div>
    </figure>
  );
}

/** The figures above a chart, which are also the key to its colours. */
export function Totals({ totals }: { readonly totals: Readonly<Record<string, string>> }): JSX.Element {
  return (
    <dl class="totals">
      {Object.entries(totals).map(([outcome, text]) => (
        <div key={outcome} class={outcome}>
          <dt>{outcome}</dt>
          <dd>{text}</dd>
        </div>
      ))}
    </dl>
  );
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
