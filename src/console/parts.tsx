import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import type { Window } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Failure } from "./api.js";
import { count, duration } from "./wording.js";

interface SectionProps {
  readonly title: string;
  readonly tools?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Section({ title, tools, children }: SectionProps): JSX.Element {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div class="heading">
        <h2 id={id}>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

export function Problem({ failure }: { readonly failure: Failure | undefined }): JSX.Element | null {
  return failure ? (
    <p class="problem" role="alert">
      {failure.message}
    </p>
  ) : null;
}

/** Of something that is asked again and again. That the limiter does not answer is said once, at the top. */
export function LiveProblem({ failure }: { readonly failure: Failure | undefined }): JSX.Element {
  return <Problem failure={failure?.unanswered ? undefined : failure} />;
}

export function Quiet({ children }: { readonly children: ComponentChildren }): JSX.Element {
  return <p class="quiet">{children}</p>;
}

export function Table({
  headings,
  children,
}: {
  readonly headings: readonly string[];
  readonly children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Windows({
  windows,
  withSubjects,
}: {
  readonly windows: readonly Window[];
  readonly withSubjects?: boolean;
}): JSX.Element {
  return (
    <Table headings={[...(withSubjects ? ["Counter"] : []), "Period", "Use", "Calls", "Resets in"]}>
      {windows.map(({ subject, period, count: calls, limit, resetSeconds }) => (
        <tr key={subject + period}>
          {withSubjects && <td class="id">{subject}</td>}
          <th scope="row">{period}</th>
          <td class="use">
            {limit >= 0 && (
              <meter
                aria-label={`Use of the ${period}`}
                value={limit === 0 ? 1 : calls / limit}
                low={0.8}
                high={0.999_999}
                optimum={0}
              />
            )}
          </td>
          <td>
            {count(calls)} <span class="quiet">{limit < 0 ? "with no limit" : `of ${count(limit)}`}</span>
          </td>
          <td>{resetSeconds > 0 ? duration(resetSeconds) : ""}</td>
        </tr>
      ))}
    </Table>
  );
}
