import { readInstant } from "../base/instant.js";
import type { Problem } from "../base/problems.js";
import { InputError } from "../base/problems.js";
import { forEachInSlices } from "../base/slices.js";
import type { RecordImport } from "../stores/records/record-import.js";
import { isUnnamed } from "../stores/records/record-import.js";
import type { Change, RecordView } from "../stores/records/record-view.js";
import { type StoredRecord, sameRecord } from "../stores/records/stored-record.js";
import type { Edit, RecordEditor } from "./record-editor.js";
import { ownedByObp } from "./record-editor.js";
import { conflict } from "./service-error.js";

/** Adds or replaces by id. Throws if any of the records is OBP's to change. */
export async function planImport(imported: RecordImport, view: RecordView, editor: RecordEditor): Promise<Edit> {
  const changes: Change[] = [];
  const problems: Problem[] = [];
  const scoped: string[] = [];
  await forEachInSlices(imported.records, ({ place, value: record, document }) => {
    const old = view.get(record.id);
    // OBP's own list gives the ends of its records as they are stored.
    const to = old?.source === "obp" && old.to === readInstant(document.to_date) ? old.to : record.to;
    if (
      old &&
      !editor.isDropped(view, old.id) &&
      sameRecord({ ...record, to, source: old.source, createdAt: old.createdAt, updatedAt: old.updatedAt }, old)
    )
      return;
    // As a local record it would outlive its deletion or suspension in OBP.
    if ((old && editor.isObps(old)) || editor.isObps(record)) {
      problems.push({ where: place, message: ownedByObp(old ?? record, "PUT") });
    } else {
      changes.push(editor.changeTo(view, record));
      if (record.apiName ?? record.apiVersion ?? record.bankId) scoped.push(place);
    }
  });
  if (problems.length > 0) throw conflict(new InputError(problems).message);
  const notes = [...scopeNotes(scoped), ...(await doubled(view, changes, imported))];
  return { changes, unchanged: imported.records.length - changes.length, notes };
}

function scopeNotes([first, ...others]: readonly string[]): string[] {
  if (first === undefined) return [];
  const places = others.length === 0 ? first : `${first} and ${others.length} more`;
  return [
    `${places}: a record applies to every endpoint, whatever its api_name, api_version and bank_id; to limit some endpoints, give their routes a group`,
  ];
}

/** A record with no id of its own becomes another when its dates are edited, and then adds to the first. */
async function doubled(view: RecordView, changes: readonly Change[], imported: RecordImport): Promise<string[]> {
  const leftOver = new Set<string>();
  const checked = new Set<string>();
  const isLeftOver = (old: StoredRecord): boolean => isUnnamed(old) && !imported.hasRecord(old.id);
  await forEachInSlices(changes, ({ before, after }) => {
    if (before !== undefined || after === undefined || !isUnnamed(after) || checked.has(after.consumerId)) return;
    checked.add(after.consumerId);
    for (const { id } of view.of(after.consumerId)?.filter(isLeftOver) ?? []) leftOver.add(id);
  });
  return [...leftOver]
    .slice(0, 10)
    .map((id) => `${id}, of an earlier import, stays and adds to these; remove it if its dates have changed`);
}
