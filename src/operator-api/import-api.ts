import type { ServiceImpl } from "@connectrpc/connect";
import { InputError, type Problem } from "../config/problems.js";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { MAX_IMPORTED, RecordImport } from "../records/record-import.js";
import type { Change } from "../records/record-view.js";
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
          if (old?.source === "obp" || record.source === "obp") {
            problems.push({ where: `record ${at + 1}`, message: ownedByObp(old ?? record, "PUT") });
          } else {
            changes.push(editor.changeTo(view, record));
          }
        });
        if (problems.length > 0) throw notNow(new InputError(problems).message);
        return { changes, unchanged: imported.count - changes.length };
      });
    },
  };
}
