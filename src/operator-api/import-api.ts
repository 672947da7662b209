import type { ServiceImpl } from "@connectrpc/connect";
import { InputError, type Problem } from "../config/problems.js";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { isUnnamed, MAX_IMPORTED, RecordImport } from "../records/record-import.js";
import type { Change, RecordView } from "../records/record-view.js";
import { sameRecord } from "../records/stored-record.js";
import { forEachInTurns } from "../timing/in-turns.js";
import { authorOf } from "./access.js";
import { invalid, notNow } from "./failures.js";
import { documentIn } from "./messages.js";
import { ownedByObp, type RecordEditor } from "./record-editor.js";

export function importApi(editor: RecordEditor): Pick<ServiceImpl<typeof OperatorService>, "importRecords"> {
  return {
    async importRecords(requests, context) {
      const imported = new RecordImport();
      let options: { reason: string; dryRun: boolean } | undefined;
      for await (const { records, reason, dryRun } of requests) {
        options ??= { reason, dryRun };
        if (imported.count + records.length > MAX_IMPORTED)
          throw invalid(`an import has at most ${MAX_IMPORTED} records`);
        await forEachInTurns(records, (record) => imported.add(documentIn(record)));
      }
      if (imported.problems.length > 0) throw invalid(new InputError(imported.problems).message);
      // A client that was cut off may not have sent all of its records.
      context.signal.throwIfAborted();

      return editor.edit(authorOf(context, options?.reason ?? ""), options?.dryRun ?? false, async (view) => {
        const changes: Change[] = [];
        const problems: Problem[] = [];
        await forEachInTurns(imported.records.entries(), ([at, record]) => {
          const old = view.copiesOf(record.id)[0]?.record;
          if (
            old &&
            sameRecord({ ...record, source: old.source, createdAt: old.createdAt, updatedAt: old.updatedAt }, old)
          )
            return;
          // As a local record it would outlive its deletion or suspension in OBP.
          if ((old && editor.isObps(old)) || editor.isObps(record)) {
            problems.push({ where: `record ${at + 1}`, message: ownedByObp(old ?? record, "PUT") });
          } else {
            changes.push(editor.changeTo(view, record));
          }
        });
        if (problems.length > 0) throw notNow(new InputError(problems).message);
        return { changes, unchanged: imported.count - changes.length, notes: await doubled(view, changes, imported) };
      });
    },
  };
}

/** A record with no id of its own becomes another when its dates are edited, and then adds to the first. */
async function doubled(view: RecordView, changes: readonly Change[], imported: RecordImport): Promise<string[]> {
  const consumers = new Set<string>();
  await forEachInTurns(
    changes,
    ({ before, after }) => before === undefined && after && isUnnamed(after) && consumers.add(after.consumerId),
  );
  const leftOver: string[] = [];
  await forEachInTurns(
    view,
    (old) => consumers.has(old.consumerId) && isUnnamed(old) && !imported.has(old.id) && leftOver.push(old.id),
  );
  return leftOver
    .slice(0, 10)
    .map((id) => `${id}, of an earlier import, stays and adds to these; remove it if its dates have changed`);
}
