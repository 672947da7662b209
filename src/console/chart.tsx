import type { JSX } from "preact";
import type { Calls } from "../gen/obp/limiter/v1/operator_pb.js";
import { clockTime, count } from "./wording.js";

export const OUTCOMES = ["allowed", "warned", "refused"] as const;

export function Chart({ steps }: { readonly steps: readonly Calls[] }): JSX.Element {
  const peak = Math.max(...steps.map(({ allowed, warned, refused }) => allowed + warned + refused));
  return (
    <figure>
      <figcaption class="quiet">
        {peak === 0 ? "No calls in this time." : `Calls in each 10 seconds, at most ${count(peak)}`}
      </figcaption>
      <svg
        viewBox={`0 0 ${steps.length} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label="Allowed, warned and refused calls over time"
      >
        {steps.map((step, at) => (
          <Bar key={step.from} step={step} x={at} scale={Math.max(peak, 1)} />
        ))}
      </svg>
      <div class="axis quiet">
        <span>{clockTime(steps[0]?.from)} UTC</span>
        <span>now</span>
      </div>
    </figure>
  );
}

function Bar({ step, x, scale }: { readonly step: Calls; readonly x: number; readonly scale: number }): JSX.Element {
  let top = 1;
  return (
    <g>
      <title>{`${clockTime(step.from)}: ${OUTCOMES.map((outcome) => `${count(step[outcome])} ${outcome}`).join(", ")}`}</title>
      {OUTCOMES.map((outcome) => {
        const height = step[outcome] / scale;
        top -= height;
        return <rect key={outcome} class={outcome} x={x + 0.08} width={0.84} y={top} height={height} />;
      })}
    </g>
  );
}
