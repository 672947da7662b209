import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { iso } from "../base/instant.js";
import { forEachInSlices } from "../base/slices.js";
import { type Limits, PERIODS } from "../policy/periods.js";
import type { OverrideStore } from "../stores/overrides/override-store.js";
import type { OverrideChange } from "../stores/overrides/override-view.js";
import type { StoredOverride } from "../stores/overrides/stored-override.js";
import {
  ALL_BLOCKED,
  FOREVER,
  orForever,
  overrideDocument,
  sameOverride,
} from "../stores/overrides/stored-override.js";
import type { Audit, Author, WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { type Consumers, type ForceOptions, notesOn } from "./consumers.js";
import { type Effect, notEnforced, untilText } from "./effects.js";
import { type Counts, countsOf, partlyWritten, throwUnchanged } from "./record-editor.js";
import { conflict, invalid, notFound } from "./service-error.js";

export const MAX_OVERRIDES = 10_000;
export const MAX_PER_CONSUMER = 100;

/** From now, and until it is removed, unless these say otherwise. */
export interface OverrideDates {
  readonly from: number | undefined;
  readonly until: number | undefined;
  readonly forMs: number | undefined;
}

/** Which of a Consumer's overrides to remove. With none of these, it is those of its quota. */
export interface Selection {
  readonly group?: string | undefined;
  readonly id?: string | undefined;
  readonly onlySuspension?: boolean;
}

export interface OverridesChange {
  readonly added: StoredOverride[];
  readonly removed: StoredOverride[];
  readonly effect: Effect;
  readonly notes: string[];
  readonly dryRun: boolean;
}

/** An import that has been checked, and has yet to be written. */
export interface OverridesImport {
  readonly counts: Counts;
  readonly notes: string[];
  write(author: Author): Promise<void>;
}

interface Plan {
  readonly added?: StoredOverride;
  readonly removed: StoredOverride[];
  readonly group: string | undefined;
  readonly notes: string[];
}

type Options = WriteOptions & ForceOptions;

/** Reads and changes overrides. It needs neither OBP nor the records. */
export class Overrides {
  private readonly lock = pLimit(1);

  constructor(
    private readonly config: ActiveConfig,
    private readonly store: OverrideStore,
    private readonly consumers: Consumers,
    private readonly audit: Audit,
  ) {}

  /** Those that have not ended, by Consumer and then oldest first. Throws until they have loaded. */
  list(consumerId?: string): StoredOverride[] {
    const { view, hasLoaded, outage } = this.store;
    if (!hasLoaded) throw new Error(`the overrides have not loaded: ${outage?.error?.message ?? "try again"}`);
    const now = Date.now();
    return (consumerId === undefined ? view.all() : view.of(consumerId))
      .filter(({ until }) => until > now)
      .sort((a, b) =>
        a.consumerId === b.consumerId ? a.createdAt - b.createdAt : a.consumerId < b.consumerId ? -1 : 1,
      );
  }

  /** What an operator should know about where they are kept. */
  notes(): string[] {
    const { outage } = this.store;
    if (outage === undefined)
      return ["there is no mongodb.url, so overrides hold on this replica alone, and end with its process"];
    return outage.error ? [`MongoDB's overrides may differ from this replica's: ${outage.error.message}`] : [];
  }

  set(
    idOrName: string,
    group: string | undefined,
    limits: Partial<Limits>,
    dates: OverrideDates,
    options: Options,
  ): Promise<OverridesChange> {
    const fault = this.consumers.faultInGroup(group);
    if (fault !== undefined) throw invalid(fault);
    return this.edit(idOrName, options, (consumerId, had) => {
      const added = newOverride({ consumerId, group, limits, suspends: false }, dates, had, options.author);
      const removed = had.filter((old) => covers(added, old));
      const notes = had.filter((old) => !removed.includes(old)).flatMap((old) => clashNote(added, old) ?? []);
      return { added, removed, group, notes };
    });
  }

  suspend(idOrName: string, dates: OverrideDates, options: Options): Promise<OverridesChange> {
    return this.edit(idOrName, options, (consumerId, had) => {
      const terms = { consumerId, group: undefined, limits: ALL_BLOCKED, suspends: true };
      const added = newOverride(terms, dates, had, options.author);
      const longer = had.find((old) => covers(old, added));
      return longer === undefined
        ? { added, removed: had.filter((old) => covers(added, old)), group: undefined, notes: [] }
        : { removed: [], group: undefined, notes: [`${consumerId} is suspended already, ${untilText(longer)}`] };
    });
  }

  restore(idOrName: string, { group, id, onlySuspension }: Selection, options: Options): Promise<OverridesChange> {
    if ([group, id, onlySuspension].filter(Boolean).length > 1)
      throw invalid("name a group, an id or the suspension, but only one of them");
    return this.edit(idOrName, options, (consumerId, had) => {
      const removed = had.filter((old) => (id ? old.id === id : onlySuspension ? old.suspends : old.group === group));
      if (removed.length === 0) {
        if (id) throw notFound(`${consumerId} has no override ${id}`);
        const fault = this.consumers.faultInGroup(group);
        if (fault !== undefined) throw invalid(fault);
      }
      const left = new Set(had.filter((old) => !removed.includes(old)).map(leftNote));
      const none = removed.length === 0 ? [`${consumerId} has no such override, so nothing changes`] : [];
      return { removed, group: id ? removed[0]?.group : group, notes: [...none, ...left] };
    });
  }

  /** Adds or replaces by id. Those that have ended are left out. */
  async planImport(imported: readonly StoredOverride[]): Promise<OverridesImport> {
    const now = Date.now();
    const live = imported.filter(({ until }) => until > now);
    if (live.length > 0) await this.store.refresh().catch(throwUnchanged("overrides"));
    const changes = live.flatMap((given, at): OverrideChange[] => {
      const before = this.store.view.get(given.id);
      // Of those with no time of their own, the later in the file wins.
      const after = { ...given, createdAt: given.createdAt || (before?.createdAt ?? now - live.length + at) };
      const isStored = before && sameOverride(before, after) && !this.store.isDropped(after.id);
      return isStored ? [] : [{ id: after.id, before, after }];
    });
    this.checkRoom(changes);
    const ended = imported.length - live.length;
    return {
      counts: countsOf(changes, live.length - changes.length),
      notes: ended === 0 ? [] : [`overrides that have ended are left out: ${ended}`],
      write: (author) => this.write(changes, author),
    };
  }

  private edit(
    idOrName: string,
    options: Options,
    plan: (consumerId: string, had: readonly StoredOverride[]) => Plan,
  ): Promise<OverridesChange> {
    const { consumers } = this;
    return this.lock(async () => {
      await this.store.refresh().catch(throwUnchanged("overrides"));
      const consumer = await consumers.findKnown(idOrName, options);
      const consumerId = consumer.id;
      const had = this.list(consumerId);
      const { added, removed, group, notes } = plan(consumerId, had);
      // The new one first, so that no call falls between it and those that it replaces.
      const changes = [
        ...(added ? [{ id: added.id, after: added }] : []),
        ...removed.map((before) => ({ id: before.id, before })),
      ];
      this.checkRoom(changes);
      const at = Math.max(Date.now(), added?.from ?? 0);
      const has = had.filter((old) => !removed.includes(old)).concat(added ?? []);
      const limitsWith = (overrides: readonly StoredOverride[]): Limits =>
        consumers.enforcedLimits(consumerId, overrides, at, group).limits;
      const effect = { consumerId, group, at, before: limitsWith(had), after: limitsWith(has) };
      if (!options.dryRun) await this.write(changes, options.author);
      const about = [...notesOn(consumer), ...consumers.notesOnRecords(), ...notEnforced(this.config.rules, group)];
      return {
        added: added ? [added] : [],
        removed,
        effect,
        notes: [...notes, ...about, ...(added ? this.notes() : [])],
        dryRun: options.dryRun,
      };
    });
  }

  /** A suspension may go a tenth over the bounds, since it is for emergencies. */
  private checkRoom(changes: readonly OverrideChange[]): void {
    const { view } = this.store;
    const growth = new Map<string, number>();
    for (const { before, after } of changes) {
      if (before) growth.set(before.consumerId, (growth.get(before.consumerId) ?? 0) - 1);
      if (after) growth.set(after.consumerId, (growth.get(after.consumerId) ?? 0) + 1);
    }
    const room = changes.length === 1 && changes[0]?.after?.suspends ? 1.1 : 1;
    let added = 0;
    for (const [consumerId, more] of growth) {
      added += more;
      if (more > 0 && view.of(consumerId).length + more > MAX_PER_CONSUMER * room)
        throw conflict(`${consumerId} would have more than ${MAX_PER_CONSUMER} overrides; remove some first`);
    }
    if (added > 0 && view.all().length + added > MAX_OVERRIDES * room)
      throw conflict(`there would be more than ${MAX_OVERRIDES} overrides; remove some first`);
  }

  private async write(changes: readonly OverrideChange[], author: Author): Promise<void> {
    if (changes.length === 0) return;
    let made = changes;
    try {
      await this.store.write(changes);
    } catch (error) {
      made = changes.filter(({ id, after }) => {
        const stored = this.store.view.get(id);
        return stored && after ? sameOverride(stored, after) : stored === after;
      });
      throw partlyWritten(error);
    } finally {
      await forEachInSlices(made, ({ id, before, after }) => {
        const documents = { before: before && overrideDocument(before), after: after && overrideDocument(after) };
        this.audit({ what: "override", id, ...documents }, author);
      });
    }
  }
}

function newOverride(
  terms: Pick<StoredOverride, "consumerId" | "group" | "limits" | "suspends">,
  dates: OverrideDates,
  had: readonly StoredOverride[],
  { by, why = "" }: Author,
): StoredOverride {
  if (dates.until !== undefined && dates.forMs !== undefined) throw invalid("give an end or a duration, but not both");
  const now = Date.now();
  const { from = now, forMs = FOREVER, until = from + forMs } = dates;
  if (until <= now) throw invalid(`it would have ended already, at ${iso(until)}`);
  if (until <= from) throw invalid(`it would end at ${iso(until)}, and start at ${iso(from)}`);
  // Newer than the others, even if the replica that made them has a clock that is ahead.
  const createdAt = Math.max(now, ...had.map((old) => old.createdAt + 1));
  return { id: randomUUID(), ...terms, from, until: orForever(until), reason: why, createdBy: by, createdAt };
}

/** Whether `b` would never again matter beside `a`. */
function covers(a: StoredOverride, b: StoredOverride): boolean {
  return (
    a.suspends === b.suspends &&
    a.group === b.group &&
    a.from <= Math.max(b.from, Date.now()) &&
    a.until >= b.until &&
    PERIODS.every(({ name }) => b.limits[name] === undefined || a.limits[name] !== undefined)
  );
}

function clashNote(added: StoredOverride, old: StoredOverride): string | undefined {
  if (added.until <= old.from || old.until <= added.from) return undefined;
  const { consumerId, id } = old;
  if (old.suspends)
    return `${consumerId} is suspended ${untilText(old)}, and these limits hold only when it is not; \`limits restore ${consumerId} --suspension\` lifts that and keeps these`;
  const shared = PERIODS.filter(({ name }) => added.limits[name] !== undefined && old.limits[name] !== undefined);
  if (old.group !== added.group || shared.length === 0) return undefined;
  const again = old.until > added.until ? ", which holds again afterwards" : "";
  return `per ${shared.map(({ name }) => name).join(" and ")}, this takes the place of override ${id}${again}`;
}

function leftNote({ consumerId, group, suspends }: StoredOverride): string {
  if (suspends) return `${consumerId} still has a suspension; \`limits restore ${consumerId} --suspension\` lifts it`;
  const [what, option] = group === undefined ? ["its quota", ""] : [`the group ${group}`, ` --group ${group}`];
  return `${consumerId} still has an override of ${what}; \`limits restore ${consumerId}${option}\` removes it`;
}
