import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { answerTo, onSubmit } from "./answers.js";
import { type Failure, operator } from "./api.js";
import { Problem } from "./parts.js";
import { duration } from "./wording.js";

const SECONDS = [900, 3600, 4 * 3600, 86_400, 7 * 86_400];

interface Props {
  readonly range: string;
  onChange(notice: string): void;
  onClose(): void;
}

export function PenaltyDialog({ range, onChange, onClose }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const [failure, setFailure] = useState<Failure>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const submit = onSubmit(async (field) => {
    const { value, failure } = await answerTo(
      operator.addPenalties({
        ranges: [field("range")],
        perMinuteLimit: Number(field("perMinute")),
        forSeconds: Number(field("seconds")),
        reason: field("reason"),
      }),
    );
    setFailure(failure);
    if (value === undefined) return;
    const sentences = [
      ...value.added.map(({ range }) => `${range} is penalised.`),
      ...value.kept.map(({ range }) => `${range} has a penalty already, which stays as it is.`),
      ...value.overlapping
        .slice(0, 3)
        .map(({ range }) => `It overlaps the penalty on ${range}, and the longer prefix wins.`),
    ];
    onChange(sentences.join(" "));
    dialog.current?.close();
  });

  return (
    <dialog ref={dialog} onClose={onClose} aria-label="Penalise">
      <form class="stacked" onSubmit={submit}>
        <h2>Penalise</h2>
        <label>
          Address or range
          <input name="range" defaultValue={range} required spellcheck={false} />
        </label>
        <label>
          Calls a minute (0 refuses all)
          <input name="perMinute" type="number" min={0} defaultValue="0" required />
        </label>
        <label>
          For
          <select name="seconds">
            {SECONDS.map((seconds) => (
              <option key={seconds} value={seconds}>
                {duration(seconds)}
              </option>
            ))}
          </select>
        </label>
        <label>
          Reason
          <input name="reason" maxLength={255} />
        </label>
        <Problem failure={failure} />
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="main">
            Penalise
          </button>
        </div>
      </form>
    </dialog>
  );
}
