import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { dump } from "js-yaml";
import { InputError } from "../base/problems.js";
import { inSlices } from "../base/slices.js";
import {
  type ImportRecordsRequestSchema,
  type Override,
  type Record as RecordMessage,
  RecordsChangedSchema,
} from "../gen/obp/limiter/v1/operator_pb.js";
import { documentIn, overrideDocumentIn, overrideMessage, recordMessage } from "../listeners/operator/messages.js";
import type { Imported, RecordImport } from "../stores/records/record-import.js";
import { problemsIn, readRecordsFile } from "../stores/records/records-file.js";
import { sheetOf } from "../stores/records/records-sheet.js";
import type { StoredRecord } from "../stores/records/stored-record.js";
import { CommandError, EXIT } from "./exit-codes.js";
import { type ClientOptions, type Operator, show, type WriteOptions, withOperator } from "./operator-client.js";
import { printJson } from "./output.js";
import { allRecords } from "./records.js";
import { printChange, printNotes } from "./tables.js";

type ImportOptions = WriteOptions & { readonly force?: boolean };

export async function importRecords(file: string, options: ImportOptions): Promise<void> {
  const imported = readRecordsFile(file);
  if (imported.problems.length > 0) {
    const error = new InputError(problemsIn(file, imported));
    error.message = [error.message, ...(await refusalOf(imported, options))].join("\n");
    throw error;
  }
  const changed = await withOperator(options, (operator) => operator.importRecords(requestsFor(imported, options)));
  show(options, RecordsChangedSchema, changed, printChange);
}

export async function exportRecords(options: ClientOptions & { all?: boolean; csv?: boolean }): Promise<void> {
  const [all, listed] = await withOperator(options, (operator) =>
    Promise.all([allRecords(operator, { source: options.all ? undefined : "local" }), overridesOf(operator)]),
  );
  const records = all.map(documentIn);
  const overrides = listed.overrides.map(overrideDocumentIn);
  // Without the key, a release that knows no overrides can read the file.
  const content = overrides.length === 0 ? { records } : { records, overrides };
  if (options.json) printJson(content);
  else if (options.csv) process.stdout.write(sheetOf(records, overrides));
  else process.stdout.write(dump(content, { lineWidth: -1, noRefs: true }));
  if (overrides.length > 0) printNotes(listed.notes);
}

function overridesOf(operator: Operator): Promise<{ overrides: Override[]; notes: string[] }> {
  return operator.listOverrides({}).catch((error: unknown) => {
    if (ConnectError.from(error).code !== Code.Unimplemented) throw error;
    return { overrides: [], notes: [] };
  });
}

/** What only the limiter can find wrong with the rest of a file, such as a name, so that all errors come at once. */
function refusalOf(imported: RecordImport, options: ImportOptions): Promise<string[]> {
  const dryRun = requestsFor(imported, { ...options, dryRun: true });
  return withOperator(options, (operator) => operator.importRecords(dryRun)).then(
    () => [],
    (error: unknown) => (error instanceof CommandError && error.exitCode === EXIT.failed ? [error.message] : []),
  );
}

async function* requestsFor(
  { records, overrides }: RecordImport,
  { reason, dryRun, force }: ImportOptions,
): AsyncGenerator<MessageInitShape<typeof ImportRecordsRequestSchema>> {
  yield { reason, dryRun, force };
  for await (const slice of inSlices(records))
    yield { records: slice.map(asGiven), places: slice.map(({ place }) => place) };
  for await (const slice of inSlices(overrides)) {
    const messages = slice.map(({ value, document }) => overrideMessage(document.id ? value : { ...value, id: "" }));
    yield { overrides: messages, places: slice.map(({ place }) => place) };
  }
}

/** The limiter makes up a missing id, from the Consumer that it finds and the dates as they are written. */
function asGiven({ value, document }: Imported<StoredRecord>): RecordMessage {
  const message = recordMessage(value);
  message.toDate = String(document.to_date);
  if (!document.rate_limiting_id) message.rateLimitingId = undefined;
  return message;
}
