import type { JSX } from "preact";
import type { Status } from "../gen/obp/limiter/v1/operator_pb.js";
import { Problem } from "./parts.js";
import { count, dateTime } from "./wording.js";

/** Of the replica that answers. */
export function Health({ status }: { readonly status: Status }): JSX.Element {
  const { mode, parts, waitingFor, failOpens, startedAt } = status;
  const skipped = Object.entries(failOpens).filter(([, calls]) => calls > 0);
  const problems = [
    ...waitingFor.map((reason) => `This replica is not ready: ${reason}`),
    ...parts.flatMap(({ name, cause }) => (cause === undefined ? [] : `${name} is failing: ${cause}`)),
  ];
  return (
    <>
      <ul class="health" aria-label="Health">
        <li class={mode === "enforce" ? "ok" : "unusual"}>
          Mode <b>{mode}</b>
        </li>
        {parts.map(({ name, state }) => (
          <li key={name} class={state}>
            {name} <b>{state}</b>
          </li>
        ))}
      </ul>
      {problems.map((problem) => (
        <Problem key={problem}>{problem}</Problem>
      ))}
      {skipped.length > 0 && (
        <p class="quiet">
          This replica has served calls unchecked since {dateTime(startedAt)}:{" "}
          {skipped.map(([cause, calls]) => `${count(calls)} (${cause})`).join(", ")}.
        </p>
      )}
    </>
  );
}
