// What the mirror changes, given what OBP said. No I/O.

import { forEachInSlices } from "../../base/slices.js";
import { BLOCKED, PERIODS, UNLIMITED } from "../../policy/periods.js";
import { keyFor } from "./record-documents.js";
import type { Change, RecordView } from "./record-view.js";
import { type StoredRecord, sameRecord } from "./stored-record.js";

export interface Fetched {
  /** By id. Undefined marks a record that could not be read, whose last copy stays in force. */
  readonly records: ReadonlyMap<string, StoredRecord | undefined>;
  /** Whether OBP gave all of this Consumer's records, so that any other is gone. */
  isWholeFor(consumerId: string): boolean;
}

/**
 * The changes that make OBP's records among `held` what was fetched, deletions last. Local records are never touched,
 * nor are the `overtaken` Consumers, of which the view knows better.
 */
export async function planMirror(
  view: RecordView,
  held: Iterable<StoredRecord>,
  { records, isWholeFor }: Fetched,
  overtaken: ReadonlySet<string> = new Set(),
): Promise<Change[]> {
  const changes: Change[] = [];
  const isOvertaken = (record: StoredRecord | undefined): boolean => !!record && overtaken.has(record.consumerId);
  await forEachInSlices(records.values(), (after) => {
    if (after === undefined || isOvertaken(after)) return;
    const key = keyFor(after);
    const before = view.stored.get(key);
    if (!sameRecord(after, before) && !isOvertaken(before)) changes.push({ key, before, after });
  });
  await forEachInSlices(held, ({ id }) => {
    const wanted = records.get(id);
    for (const { key, record: before } of view.copiesOf(id)) {
      if (before.source !== "obp" || isOvertaken(before) || isOvertaken(wanted)) continue;
      const isGone = !records.has(id) && isWholeFor(before.consumerId);
      const isStrayCopy = wanted !== undefined && key !== keyFor(wanted);
      if (isGone || isStrayCopy) changes.push({ key, before, after: undefined });
    }
  });
  return changes;
}

/** The Consumers that a 0 in one of OBP's records blocks, now or when that record starts. */
export async function blockedByZero(view: RecordView, records: Iterable<StoredRecord>, now: number): Promise<string[]> {
  const blocked = new Set<string>();
  await forEachInSlices(records, ({ source, consumerId, from, to, limits }) => {
    if (source !== "obp" || to < now || blocked.has(consumerId)) return;
    const at = Math.max(from, now);
    const blocks = PERIODS.some(
      ({ name }) =>
        limits[name] === BLOCKED &&
        view
          .held(consumerId)
          .every((other) => other.from > at || other.to < at || [BLOCKED, UNLIMITED].includes(other.limits[name])),
    );
    if (blocks) blocked.add(consumerId);
  });
  return [...blocked];
}
