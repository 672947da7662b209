// What a write does to a Consumer's limits, and what an operator may not expect of it.
import { iso } from "../base/instant.js";
import { activeLimits, type LimitRecord, type Override, type RecordRules } from "../policy/active-limits.js";
import { BLOCKED, type Limits, PERIODS, type Period, UNLIMITED } from "../policy/periods.js";
import type { Rules } from "../policy/pipeline.js";
import type { Change } from "../stores/records/record-view.js";

/** A Consumer's active limits without a write and with it, now or when it first applies. */
export interface Effect {
  readonly consumerId: string;
  readonly group?: string | undefined;
  readonly at: number;
  readonly before: Limits;
  readonly after: Limits;
}

export interface RecordsEffect extends Effect {
  /** Whether the active limits at `at` are any different. */
  readonly changesLimits: boolean;
  readonly notes: string[];
}

/** One Consumer's part in a write of records. */
export interface ConsumerEdit {
  readonly consumerId: string;
  readonly had: readonly LimitRecord[];
  readonly changes: readonly Change[];
  readonly overrides: readonly Override[];
}

/** How many starts and ends of records are searched for the first time at which a write matters. */
const MAX_STRETCHES = 20;

export function effectOf({ consumerId, had, changes, overrides }: ConsumerEdit, rules: RecordRules): RecordsEffect {
  const now = Date.now();
  const gone = new Set(changes.map(({ before }) => before?.id));
  const come = changes.flatMap(({ after }) => (after?.consumerId === consumerId ? after : []));
  const has = [...had.filter(({ id }) => !gone.has(id)), ...come];
  const compare = (at: number, applied: readonly Override[] = []) => {
    const before = activeLimits({ records: had, overrides: applied }, at, rules);
    const after = activeLimits({ records: has, overrides: applied }, at, rules);
    const changed = PERIODS.filter(({ name }) => before.limits[name] !== after.limits[name]);
    return { at, before, after, changed, until: Math.min(before.until, after.until) };
  };

  const live = changes.flatMap(({ before, after }) => [before ?? [], after ?? []].flat()).filter(({ to }) => to >= now);
  const start = live.length === 0 ? now : live.reduce((first, { from }) => Math.min(first, from), Number.MAX_VALUE);
  const atStart = compare(Math.max(now, start));
  let first = atStart;
  for (let step = 0; first.changed.length === 0 && Number.isFinite(first.until) && step < MAX_STRETCHES; step++)
    first = compare(first.until);
  // A new record is shown where it starts. A change of dates is shown where it matters.
  const shown = first.changed.length > 0 && changes.some(({ before }) => before) ? first : atStart;
  const { before, after, changed } = compare(shown.at, overrides);

  const when = shown.at > now ? ` from ${iso(shown.at)}` : "";
  const lifted = shown.changed.filter(({ name }) => shown.after.limits[name] === UNLIMITED);
  const notBlocked = PERIODS.filter(
    ({ name }) =>
      shown.after.limits[name] > BLOCKED &&
      come.some(({ id, limits }) => limits[name] === BLOCKED && shown.after.ids.includes(id)),
  );
  const instead = `\`limits set ${consumerId}\` replaces a limit, and \`limits suspend ${consumerId}\` blocks every call`;
  const notes: string[] = [];
  // Easy to do by accident, since a first record replaces every default.
  if (lifted.length > 0) notes.push(`this leaves ${consumerId} with no limit per ${namesOf(lifted)}${when}`);
  if (shown.changed.length === 0) {
    const later = first.changed.length > 0 ? ` until ${iso(first.at)}` : "";
    const isAbsorbed =
      shown.before.ids.length > 0 && come.some(({ id }) => shown.after.ids.includes(id) && !gone.has(id));
    const why = isAbsorbed || notBlocked.length > 0 ? `, since records only add up; ${instead}` : "";
    const ended = live.length === 0 && come.length > 0 ? ", since its dates are past" : "";
    notes.push(`this changes none of ${consumerId}'s limits${later}${why || ended}`);
  } else if (notBlocked.length > 0) {
    notes.push(`0 per ${namesOf(notBlocked)} blocks nothing, since records only add up; ${instead}`);
  }
  const end = live.reduce((last, { to }) => Math.max(last, to), now);
  for (const override of overrides) {
    const masked = shown.changed.filter(({ name }) => override.limits[name] !== undefined);
    notes.push(...maskNotes(override, masked, shown.at, end + 1));
  }
  const limits = { before: before.limits, after: after.limits };
  return { consumerId, at: shown.at, ...limits, changesLimits: changed.length > 0, notes };
}

/** Says so if the override hides what records grant in these periods, at some time from `from` until `until`. */
export function maskNotes(override: Override, periods: readonly Period[], from: number, until: number): string[] {
  if (override.group !== undefined || periods.length === 0 || override.from >= until || override.until <= from)
    return [];
  const { consumerId, id, suspends } = override;
  const what = suspends ? "is suspended" : `has an override per ${namesOf(periods, "and")}`;
  const option = suspends ? "--suspension" : `--id ${id}`;
  return [
    `${consumerId} ${what} ${untilText(override)}, whatever its records grant; \`limits restore ${consumerId} ${option}\` ends that`,
  ];
}

export function untilText({ from, until }: Override): string {
  const end = Number.isFinite(until) ? `until ${iso(until)}` : "until it is restored";
  return from > Date.now() ? `from ${iso(from)} ${end}` : end;
}

/** Why a limit that has just been written will refuse no call. */
export function notEnforced({ mode, consumer }: Rules, group?: string): string[] {
  if (!consumer.enabled && group === undefined) return ["quotas are not enforced: use_consumer_limits is false"];
  if (mode !== "enforce") return [`quotas are not enforced: mode is ${mode}`];
  const own = group === undefined ? undefined : consumer.groups.get(group)?.mode;
  return own === undefined || own === "enforce" ? [] : [`the group ${group} is not enforced: its mode is ${own}`];
}

function namesOf(periods: readonly Period[], word = "or"): string {
  return periods.map(({ name }) => name).join(` ${word} `);
}
