import type { MessageInitShape } from "@bufbuild/protobuf";
import { dump } from "js-yaml";
import { inSlices } from "../base/slices.js";
import { type ImportRecordsRequestSchema, RecordsChangedSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { documentIn, recordMessage } from "../listeners/operator/messages.js";
import { readRecordsFile } from "../stores/records/records-file.js";
import { type ClientOptions, show, type WriteOptions, withOperator } from "./operator-client.js";
import { printJson } from "./output.js";
import { allRecords } from "./records.js";
import { printChange } from "./tables.js";

export async function importRecords(file: string, options: WriteOptions): Promise<void> {
  const records = readRecordsFile(file);
  const { reason, dryRun } = options;
  async function* requests(): AsyncGenerator<MessageInitShape<typeof ImportRecordsRequestSchema>> {
    yield { reason, dryRun };
    for await (const slice of inSlices(records)) yield { records: slice.map(recordMessage) };
  }
  show(
    options,
    RecordsChangedSchema,
    await withOperator(options, (operator) => operator.importRecords(requests())),
    printChange,
  );
}

export async function exportRecords(options: ClientOptions & { all?: boolean }): Promise<void> {
  const all = await withOperator(options, (operator) =>
    allRecords(operator, { source: options.all ? undefined : "local" }),
  );
  const records = all.map(documentIn);
  if (options.json) printJson({ records });
  else process.stdout.write(dump({ records }, { lineWidth: -1, noRefs: true }));
}
