import type { MessageInitShape } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import type { RecordsChangedSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Author } from "../operator/audit.js";
import { activeLimits } from "../policy/active-limits.js";
import type { Change, Copy, RecordView } from "../records/record-view.js";
import type { StoredRecord } from "../records/stored-record.js";
import { loadedView } from "../service/consumer-reports.js";
import type { Replica } from "../service/replica.js";
import { notNow } from "./failures.js";
import { recordMessage } from "./messages.js";

const MAX_SHOWN = 100;

export type RecordsChanged = MessageInitShape<typeof RecordsChangedSchema>;

export interface Edit {
  readonly changes: readonly Change[];
  readonly unchanged?: number;
  readonly notes?: readonly string[];
}

/** Every write of local records: planned on a fresh view, one at a time, and reported with its effect on limits. */
export class RecordEditor {
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly replica: Replica) {}

  edit(author: Author, dryRun: boolean, plan: (view: RecordView) => Promise<Edit>): Promise<RecordsChanged> {
    const { records, config, policy } = this.replica;
    if (config.settings["mongodb.url"] === undefined) {
      throw notNow(
        "there is no mongodb.url, so a local record would be lost when the limiter ends; use OBP's endpoints",
      );
    }
    return this.oneAtATime(async () => {
      await records.store.refresh();
      const view = loadedView(this.replica);
      const { changes, unchanged = 0, notes = [] } = await plan(view);
      const shown = changes.slice(0, MAX_SHOWN).flatMap(({ before, after }) => after ?? before ?? []);
      const consumers = this.effects(view, changes, new Set(shown.map(({ consumerId }) => consumerId)));
      if (!dryRun) await records.audit.write(records.store, changes, author);

      const { mode, consumer } = policy.rules;
      const idle =
        mode === "enforce" && consumer.enabled
          ? []
          : [`quotas are not enforced: ${consumer.enabled ? `mode is ${mode}` : "use_consumer_limits is false"}`];
      const added = changes.filter(({ before }) => before === undefined).length;
      const removed = changes.filter(({ after }) => after === undefined).length;
      const counts = { added, removed, updated: changes.length - added - removed, unchanged };
      return { ...counts, records: shown.map(recordMessage), consumers, notes: [...notes, ...idle], dryRun };
    });
  }

  /** A new local record, or a change to the copy that counts. */
  changeTo(view: RecordView, record: StoredRecord): Change {
    const [copy] = localCopies(view, record.id);
    const now = Date.now();
    const after: StoredRecord = {
      ...record,
      source: "local",
      createdAt: copy?.record.createdAt ?? record.createdAt ?? now,
      updatedAt: now,
    };
    return { key: copy?.key ?? this.replica.records.store.keyFor(after), before: copy?.record, after };
  }

  private effects(
    view: RecordView,
    changes: readonly Change[],
    consumerIds: ReadonlySet<string>,
  ): RecordsChanged["consumers"] {
    const now = Date.now();
    const rules = this.replica.policy.rules.consumer;
    const touching = changes.filter(({ before, after }) =>
      [before, after].some((record) => record && consumerIds.has(record.consumerId)),
    );
    const gone = new Set(touching.map(({ before }) => before));
    return [...consumerIds].map((consumerId) => {
      const had = view.of(consumerId) ?? [];
      const come = touching.flatMap(({ after }) => (after?.consumerId === consumerId ? after : []));
      const has = [...had.filter((record) => !gone.has(record)), ...come];
      return { consumerId, before: activeLimits(had, now, rules).limits, after: activeLimits(has, now, rules).limits };
    });
  }
}

/** Throws for an id that OBP owns, since the mirror would undo any change here. */
export function localCopies(view: RecordView, id: string, method: "PUT" | "DELETE" = "PUT"): readonly Copy[] {
  const copies = view.copiesOf(id);
  const owned = copies[0]?.record;
  if (owned?.source === "obp") throw notNow(ownedByObp(owned, method));
  return copies;
}

export function ownedByObp({ id, consumerId }: StoredRecord, method: "PUT" | "DELETE"): string {
  return `OBP owns record ${id}; use ${method} /obp/v6.0.0/management/consumers/${consumerId}/consumer/rate-limits/${id}`;
}
