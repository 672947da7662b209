import pLimit from "p-limit";
import { causeOf } from "../base/outage.js";
import { activeLimits } from "../policy/active-limits.js";
import { type Limits, PERIODS, UNLIMITED } from "../policy/periods.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { Change, Copy, RecordView } from "../stores/records/record-view.js";
import type { StoredRecord } from "../stores/records/stored-record.js";
import type { WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { conflict, ServiceError } from "./service-error.js";

const MAX_SHOWN = 100;

export interface RecordsChange extends Record<"added" | "updated" | "removed" | "unchanged", number> {
  /** The first hundred, as they now are, or were when removed. */
  readonly records: StoredRecord[];
  readonly consumers: Effect[];
  readonly notes: string[];
  readonly dryRun: boolean;
}

export interface Edit {
  readonly changes: readonly Change[];
  readonly unchanged?: number;
  readonly notes?: readonly string[];
}

interface Effect {
  readonly consumerId: string;
  readonly before: Limits;
  readonly after: Limits;
}

/** Every write of local records: planned on a fresh view, one at a time, and reported with its effect on limits. */
export class RecordEditor {
  private readonly lock = pLimit(1);

  constructor(
    private readonly config: ActiveConfig,
    private readonly records: RecordSync,
  ) {}

  edit({ author, dryRun }: WriteOptions, plan: (view: RecordView) => Promise<Edit>): Promise<RecordsChange> {
    const { records } = this;
    if (records.isEmbedded) {
      throw conflict(
        "there is no mongodb.url, so a local record would be lost when the limiter ends; use OBP's endpoints",
      );
    }
    return this.lock(async () => {
      await records.store.refresh();
      const view = records.loadedView();
      const { changes, unchanged = 0, notes = [] } = await plan(view);
      const shown = changes.slice(0, MAX_SHOWN).flatMap(({ before, after }) => after ?? before ?? []);
      const consumers = this.effects(view, changes);
      if (!dryRun) {
        await records.writer.write(changes, author).catch((error: unknown) => {
          throw new ServiceError(
            "incomplete",
            `MongoDB failed, and some or all of this may have been written: ${causeOf(error)}`,
          );
        });
      }

      const { mode, consumer } = this.config.rules;
      const idle =
        mode === "enforce" && consumer.enabled
          ? []
          : [`quotas are not enforced: ${consumer.enabled ? `mode is ${mode}` : "use_consumer_limits is false"}`];
      const added = changes.filter(({ before }) => before === undefined).length;
      const removed = changes.filter(({ after }) => after === undefined).length;
      const counts = { added, removed, updated: changes.length - added - removed, unchanged };
      return {
        ...counts,
        records: shown,
        consumers,
        notes: [...notes, ...consumers.flatMap(limitsLifted), ...idle],
        dryRun,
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

  /** With the mirror off, what it left behind is the operators' to change. */
  isObps({ source }: StoredRecord): boolean {
    return source === "obp" && this.records.syncEnabled;
  }

  private effects(view: RecordView, changes: readonly Change[]): Effect[] {
    const shown = changes.slice(0, MAX_SHOWN).flatMap(({ before, after }) => [after, before]);
    const consumerIds = new Set(shown.flatMap((record) => record?.consumerId ?? []));
    const now = Date.now();
    const rules = this.config.rules.consumer;
    const touching = changes.filter(({ before, after }) =>
      [before, after].some((record) => record && consumerIds.has(record.consumerId)),
    );
    const gone = new Set(touching.map(({ before }) => before));
    return [...consumerIds].map((consumerId) => {
      const had = view.of(consumerId) ?? [];
      const come = touching.flatMap(({ after }) => (after?.consumerId === consumerId ? after : []));
      const has = [...had.filter((record) => !gone.has(record)), ...come];
      return {
        consumerId,
        before: activeLimits({ records: had, overrides: [] }, now, rules).limits,
        after: activeLimits({ records: has, overrides: [] }, now, rules).limits,
      };
    });
  }
}

/** Easy to do by accident, since a first record replaces every default. */
function limitsLifted({ consumerId, before, after }: Effect): string[] {
  const lifted = PERIODS.filter(({ name }) => before[name] !== UNLIMITED && after[name] === UNLIMITED);
  return lifted.length === 0
    ? []
    : [`this leaves ${consumerId} with no limit per ${lifted.map(({ name }) => name).join(" or ")}`];
}

export function ownedByObp({ id, consumerId }: StoredRecord, method: "PUT" | "DELETE"): string {
  return `OBP owns record ${id}; use ${method} /obp/v6.0.0/management/consumers/${consumerId}/consumer/rate-limits/${id}`;
}
