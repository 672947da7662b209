import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { ConsumerLimits, Override, OverridesChanged } from "../gen/obp/limiter/v1/operator_pb.js";
import { PERIODS, UNLIMITED } from "../policy/periods.js";
import { ONCE, useAnswer } from "./answers.js";
import { operator } from "./api.js";
import { ActionDialog, DurationOptions, type Fields, type Question } from "./forms.js";
import { Quiet, Shown } from "./parts.js";
import { effectText, limitsText, limitText, noteText } from "./wording.js";

interface Props {
  readonly limits: ConsumerLimits;
  readonly name: string;
  onClose(): void;
}

export function overrideText({ kind, group, limits }: Override): string {
  return kind === "suspension" ? "Suspension" : `${limitsText(limits)}${group ? ` in ${group}` : ""}`;
}

export function SuspendDialog({ limits, name, onClose }: Props): JSX.Element {
  const act = async (field: Fields): Promise<string[] | Question> =>
    doubtAbout(limits, field) ?? said(`${name} is suspended.`, await operator.suspendConsumer(termsIn(limits, field)));
  return (
    <ActionDialog title={`Suspend ${name}`} verb="Suspend" act={act} onClose={onClose}>
      <Quiet>Its limits become 0 on every replica within a second, whatever its records grant.</Quiet>
      <Duration />
    </ActionDialog>
  );
}

export function SetDialog({ limits, name, onClose }: Props): JSX.Element {
  const [group, setGroup] = useState("");
  const present = (limits.groups.find((each) => each.group === group) ?? limits).limits;
  const act = async (field: Fields): Promise<string[] | Question> => {
    const given = PERIODS.flatMap(({ name }) => (field(name) === "" ? [] : [[name, Number(field(name))]]));
    const request = {
      ...termsIn(limits, field),
      group: field("group") || undefined,
      limits: Object.fromEntries(given),
    };
    const doubt = doubtAbout(limits, field);
    if (doubt !== undefined) return doubt;
    const change = await operator.setLimits(request);
    return said(`The override is set. ${effectText(change.effect)}`, change);
  };
  return (
    <ActionDialog title={`Set limits for ${name}`} verb="Set limits" act={act} onClose={onClose}>
      {limits.groups.length > 0 && (
        <label>
          Of
          <select name="group" onInput={({ currentTarget }) => setGroup(currentTarget.value)}>
            <option value="">the quota</option>
            {limits.groups.map(({ group }) => (
              <option key={group} value={group}>
                the group {group}
              </option>
            ))}
          </select>
        </label>
      )}
      <div class="periods">
        {PERIODS.map(({ name }) => (
          <label key={name}>
            Per {name}
            <input name={name} type="number" min={UNLIMITED} placeholder={limitText(present?.[name] ?? UNLIMITED)} />
          </label>
        ))}
      </div>
      <Quiet>An empty period keeps the limit that it shows. 0 refuses every call, and -1 means no limit.</Quiet>
      <Duration />
    </ActionDialog>
  );
}

export function RestoreDialog({ limits, name, override, onClose }: Props & { override: Override }): JSX.Element {
  const request = { consumer: limits.consumerId, id: override.id };
  const preview = useAnswer((options) => operator.restoreLimits({ ...request, dryRun: true }, options), [], ONCE);
  const act = async (field: Fields): Promise<string[]> => {
    const change = await operator.restoreLimits({ ...request, reason: field("reason") });
    return said(`The ${override.kind} is removed. ${effectText(change.effect)}`, change);
  };
  return (
    <ActionDialog title={`Restore ${name}`} verb="Restore" act={act} onClose={onClose}>
      <p>This removes the {override.kind === "suspension" ? "suspension" : `override of ${overrideText(override)}`}.</p>
      <Shown answer={preview}>{({ effect }) => <Quiet>{effectText(effect)}</Quiet>}</Shown>
    </ActionDialog>
  );
}

function Duration(): JSX.Element {
  return (
    <label>
      For
      <select name="seconds">
        <option value="">until it is restored</option>
        <DurationOptions />
      </select>
    </label>
  );
}

/** Always forced, since `doubtAbout` has asked by then. */
function termsIn(
  { consumerId }: ConsumerLimits,
  field: Fields,
): { consumer: string; forSeconds: number | undefined; reason: string; force: true } {
  return {
    consumer: consumerId,
    forSeconds: Number(field("seconds")) || undefined,
    reason: field("reason"),
    force: true,
  };
}

/** An override of a misspelt name would seem to work, and stop nobody. */
function doubtAbout(limits: ConsumerLimits, field: Fields): Question | undefined {
  const { consumerId, unknownConsumer, redisDown, records, overrides } = limits;
  const cannotTell = redisDown && records.length + overrides.length === 0;
  if (field("isId") !== "" || !(unknownConsumer || cannotTell)) return undefined;
  const cause = cannotTell ? "Redis is down, so the limiter cannot check" : "The limiter knows no Consumer with";
  return { name: "isId", warning: `${cause} the id ${consumerId}.`, consent: "This is the Consumer's id" };
}

function said(sentence: string, { notes }: OverridesChanged): string[] {
  return [sentence, ...notes.map(noteText)];
}
