import type { Problem } from "../base/problems.js";
import { InputError } from "../base/problems.js";
import { forEachInSlices } from "../base/slices.js";
import type { RecordImport } from "../stores/records/record-import.js";
import { isUnnamed } from "../stores/records/record-import.js";
import type { Change, RecordView } from "../stores/records/record-view.js";
import { sameRecord } from "../stores/records/stored-record.js";
import type { Edit, RecordEditor } from "./record-editor.js";
import { ownedByObp } from "./record-editor.js";
import { conflict } from "./service-error.js";

/** Adds or replaces by id. Throws if any of the records is OBP's to change. */
export async function planImport(imported: RecordImport, view: RecordView, editor: RecordEditor): Promise<Edit> {
  const changes: Change[] = [];
  const problems: Problem[] = [];
  await forEachInSlices(imported.records.entries(), ([at, record]) => {
    const old = view.get(record.id);
    if (old && sameRecord({ ...record, source: old.source, createdAt: old.createdAt, updatedAt: old.updatedAt }, old))
      return;
    // As a local record it would outlive its deletion or suspension in OBP.
    if ((old && editor.isObps(old)) || editor.isObps(record)) {
      problems.push({ where: `record ${at + 1}`, message: ownedByObp(old ?? record, "PUT") });
    } else {
      changes.push(editor.changeTo(view, record));
    }
  });
  if (problems.length > 0) throw conflict(new InputError(problems).message);
  return { changes, unchanged: imported.count - changes.length, notes: await doubled(view, changes, imported) };
}

/** A record with no id of its own becomes another when its dates are edited, and then adds to the first. */
async function doubled(view: RecordView, changes: readonly Change[], imported: RecordImport): Promise<string[]> {
  const consumers = new Set<string>();
  await forEachInSlices(
    changes,
    ({ before, after }) => before === undefined && after && isUnnamed(after) && consumers.add(after.consumerId),
  );
  const leftOver: string[] = [];
  await forEachInSlices(
    view,
    (old) => consumers.has(old.consumerId) && isUnnamed(old) && !imported.has(old.id) && leftOver.push(old.id),
  );
  return leftOver
    .slice(0, 10)
    .map((id) => `${id}, of an earlier import, stays and adds to these; remove it if its dates have changed`);
}
