import pLimit from "p-limit";
import { causeOf } from "../base/outage.js";
import { forEachInSlices } from "../base/slices.js";
import type { OverrideView } from "../stores/overrides/override-view.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { Change, Copy, RecordView } from "../stores/records/record-view.js";
import type { StoredRecord } from "../stores/records/stored-record.js";
import type { WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { type Effect, effectOf, notEnforced, type RecordsEffect } from "./effects.js";
import { conflict, ServiceError } from "./service-error.js";

const MAX_SHOWN = 100;
const MAX_NOTES = 10;

export type Counts = Record<"added" | "updated" | "removed" | "unchanged", number>;

export interface RecordsChange extends Counts {
  /** The first hundred, as they now are, or were when removed. */
  readonly records: StoredRecord[];
  readonly consumers: Effect[];
  readonly notes: string[];
  readonly dryRun: boolean;
  /** Records changed, but no active limit did, now or when they start. */
  readonly noEffect?: boolean;
  /** Of an import that has some. */
  readonly overrides?: Counts;
}

export interface Edit {
  readonly changes: readonly Change[];
  readonly unchanged?: number;
  readonly notes?: readonly string[];
}

/** Every write of local records: planned on a fresh view, one at a time, and reported with its effect on limits. */
export class RecordEditor {
  private readonly lock = pLimit(1);

  constructor(
    private readonly config: ActiveConfig,
    private readonly records: RecordSync,
    private readonly overrides: OverrideView,
  ) {}

  edit({ author, dryRun }: WriteOptions, plan: (view: RecordView) => Promise<Edit>): Promise<RecordsChange> {
    const { records } = this;
    if (records.isEmbedded) {
      throw conflict(
        "there is no mongodb.url, so a local record would be lost when the limiter ends; use OBP's endpoints, or `limits set`",
      );
    }
    return this.lock(async () => {
      await records.store.refresh().catch(throwUnchanged("records"));
      const view = records.loadedView();
      const { changes, unchanged = 0, notes = [] } = await plan(view);
      const shown = changes.slice(0, MAX_SHOWN).flatMap(({ before, after }) => after ?? before ?? []);
      const effects = await this.effects(view, changes);
      if (!dryRun) {
        await records.writer.write(changes, author).catch((error: unknown) => {
          throw partlyWritten(error);
        });
      }

      const surprises = effects.flatMap((effect) => effect.notes);
      if (surprises.length > MAX_NOTES) surprises.splice(MAX_NOTES, Infinity, "other Consumers have such notes too");
      const isAllShown = changes.length > 0 && changes.length <= MAX_SHOWN;
      return {
        ...countsOf(changes, unchanged),
        records: shown,
        consumers: effects,
        notes: [...notes, ...surprises, ...notEnforced(this.config.rules)],
        dryRun,
        noEffect: isAllShown && effects.every(({ changesLimits }) => !changesLimits),
      };
    });
  }

  /** A new local record, or a change to the copy that counts. */
  changeTo(view: RecordView, record: StoredRecord): Change {
    const [copy] = this.localCopies(view, record.id);
    const now = Date.now();
    const after: StoredRecord = {
      ...record,
      source: "local",
      createdAt: copy?.record.createdAt ?? record.createdAt ?? now,
      updatedAt: now,
    };
    return { key: copy?.key ?? this.records.store.keyFor(after), before: copy?.record, after };
  }

  /** Throws for an id that OBP owns, since the mirror would undo any change here. */
  localCopies(view: RecordView, id: string, method: "PUT" | "DELETE" = "PUT"): readonly Copy[] {
    const copies = view.copiesOf(id);
    const first = copies[0]?.record;
    if (first !== undefined && this.isObps(first)) throw conflict(ownedByObp(first, method));
    return copies;
  }

  /** Whether the view has the record though the store has lost it, so that an import must write it again. */
  isDropped(view: RecordView, id: string): boolean {
    return view.copiesOf(id).some(({ key }) => this.records.store.isDropped(key));
  }

  /** With the mirror off, what it left behind is the operators' to change. */
  isObps({ source }: StoredRecord): boolean {
    return source === "obp" && this.records.syncEnabled;
  }

  /** On the Consumers of the records that are shown. */
  private async effects(view: RecordView, changes: readonly Change[]): Promise<RecordsEffect[]> {
    const consumersOf = ({ before, after }: Change): (string | undefined)[] =>
      before?.consumerId === after?.consumerId ? [after?.consumerId] : [after?.consumerId, before?.consumerId];
    const shown = changes.slice(0, MAX_SHOWN).flatMap(consumersOf);
    const touching = new Map(shown.flatMap((id) => (id === undefined ? [] : [[id, [] as Change[]] as const])));
    await forEachInSlices(changes, (change) => {
      for (const id of consumersOf(change)) if (id !== undefined) touching.get(id)?.push(change);
    });
    return Array.from(touching, ([consumerId, changes]) => {
      const edit = { consumerId, had: view.of(consumerId) ?? [], changes, overrides: this.overrides.of(consumerId) };
      return effectOf(edit, this.config.rules.consumer);
    });
  }
}

export function countsOf(changes: readonly { before?: unknown; after?: unknown }[], unchanged: number): Counts {
  const added = changes.filter(({ before }) => before === undefined).length;
  const removed = changes.filter(({ after }) => after === undefined).length;
  return { added, removed, updated: changes.length - added - removed, unchanged };
}

/** The driver's errors do not say what it is that is down. */
export function throwUnchanged(what: "records" | "overrides"): (error: unknown) => never {
  return (error) => {
    throw new Error(`nothing was changed, since the ${what} cannot be read from MongoDB: ${causeOf(error)}`);
  };
}

export function partlyWritten(error: unknown): ServiceError {
  return new ServiceError(
    "incomplete",
    `MongoDB failed, and some or all of this may have been written: ${causeOf(error)}`,
  );
}

export function ownedByObp({ id, consumerId }: StoredRecord, method: "PUT" | "DELETE"): string {
  return `OBP owns record ${id}; use ${method} /obp/v6.0.0/management/consumers/${consumerId}/consumer/rate-limits/${id}`;
}
