import { ConnectError } from "@connectrpc/connect";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { ForceNeededSchema, type Penalty, type PenaltyList } from "../gen/obp/limiter/v1/operator_pb.js";
import { afterTyping, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { ActionDialog, DURATIONS, DurationOptions, type Fields, type Question } from "./forms.js";
import { Quiet } from "./parts.js";
import { count, dateTime, duration } from "./wording.js";

/** The choice of duration that leaves a penalty's end where it is. A new one then gets the shortest. */
const SAME_END = "";

export interface PenaltyDraft {
  readonly range: string;
  readonly perMinuteLimit?: number;
}

export function secondsLeft({ expiresAt }: Penalty, { now }: PenaltyList): number {
  return (Date.parse(expiresAt) - Date.parse(now)) / 1000;
}

export function PenaltyDialog({ draft, onClose }: { readonly draft: PenaltyDraft; onClose(): void }): JSX.Element {
  const [range, setRange] = useState(draft.range);
  const { value: present } = useAnswer((options) => afterTyping(options).then(() => penaltyOn(range)), [range]);
  return (
    <ActionDialog title="Penalise" verb="Penalise" act={penalise} onClose={onClose}>
      <label>
        Address or range
        <input
          name="range"
          defaultValue={draft.range}
          required
          spellcheck={false}
          onInput={({ currentTarget }) => setRange(currentTarget.value.trim())}
        />
      </label>
      <label>
        Calls a minute (0 refuses all)
        <input name="perMinute" type="number" min={0} defaultValue={`${draft.perMinuteLimit ?? 0}`} required />
      </label>
      <label>
        For
        <select name="seconds">
          <option value={SAME_END}>
            {present ? `the time that is left, ${duration(present.seconds)}` : duration(DURATIONS[0])}
          </option>
          <DurationOptions from={present ? 0 : 1} />
        </select>
      </label>
      {present && <Quiet>It has a penalty of {termsOf(present.penalty)}.</Quiet>}
    </ActionDialog>
  );
}

async function penaltyOn(range: string): Promise<{ penalty: Penalty; seconds: number } | undefined> {
  if (range === "") return undefined;
  const list = await operator.listPenalties({ search: range, limit: 1 });
  const penalty = list.penalties.find((each) => each.range === list.searchedRange);
  return penalty && { penalty, seconds: Math.ceil(secondsLeft(penalty, list)) };
}

function termsOf({ perMinuteLimit, expiresAt }: Penalty): string {
  return `${count(perMinuteLimit)} calls a minute until ${dateTime(expiresAt)}`;
}

async function penalise(field: Fields): Promise<string[] | Question> {
  const range = field("range");
  const forSeconds =
    field("seconds") === SAME_END ? ((await penaltyOn(range))?.seconds ?? DURATIONS[0]) : Number(field("seconds"));
  try {
    const { added, changed, kept, overlapping } = await operator.addPenalties({
      ranges: [range],
      perMinuteLimit: Number(field("perMinute")),
      forSeconds,
      reason: field("reason"),
      force: field("force") !== "",
      replace: field("replace") !== "",
    });
    if (kept[0] !== undefined) {
      const warning = `${kept[0].range} has a stricter or longer penalty: ${termsOf(kept[0])}.`;
      return { name: "replace", warning, consent: "Replace it with this one" };
    }
    return [
      ...[...added, ...changed].map((penalty) => `${penalty.range} is penalised: ${termsOf(penalty)}.`),
      ...overlapping.slice(0, 3).map(({ range }) => `It overlaps the penalty on ${range}, and the longer prefix wins.`),
    ];
  } catch (error) {
    const [risky] = ConnectError.from(error).findDetails(ForceNeededSchema)[0]?.ranges ?? [];
    if (risky === undefined) throw error;
    return { name: "force", warning: `${risky.range} ${risky.risk}.`, consent: "Penalise it anyway" };
  }
}
