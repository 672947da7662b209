// js-yaml, because the library that reads the settings keeps every token's place and is too slow for 100,000 records.
import { FAILSAFE_SCHEMA, load, mergeTag, nullCoreTag, YAMLException } from "js-yaml";
import { isMapping } from "../../base/json.js";
import { InputError, type Problem } from "../../base/problems.js";
import { readText } from "../../base/text-file.js";
import { OverrideView } from "../overrides/override-view.js";
import { MAX_IMPORTED, RecordImport } from "./record-import.js";
import { RecordView } from "./record-view.js";
import { readSheet } from "./records-sheet.js";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
/** Every scalar is text, so that an id such as 007 stays whole. */
const SCHEMA = FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag);

/** YAML, JSON or CSV. Throws an InputError if it is none of them, and otherwise keeps its problems in the result. */
export function readRecordsFile(file: string): RecordImport {
  const text = readText(file, { maxBytes: MAX_FILE_BYTES });
  const imported = new RecordImport();
  if (readSheet(file, text, imported)) return imported;

  const { records, overrides } = listsIn(parse(file, text), file);
  if (records.length + overrides.length > MAX_IMPORTED)
    throw new InputError([{ where: file, message: `an import has at most ${MAX_IMPORTED} records` }]);
  for (const [at, item] of records.entries()) imported.addRecord(isMapping(item) ? item : {}, `record ${at + 1}`);
  for (const [at, item] of overrides.entries()) imported.addOverride(isMapping(item) ? item : {}, `override ${at + 1}`);
  return imported;
}

export function problemsIn(file: string, { problems }: RecordImport): Problem[] {
  return problems.map(({ where, message }) => ({ where: `${file}: ${where}`, message }));
}

/** What a file holds, as a replica would hold it. Names cannot be looked up, so Consumers must be given by id. */
export async function viewsOf(file: string | undefined): Promise<{ records: RecordView; overrides: OverrideView }> {
  const imported = file === undefined ? new RecordImport() : readRecordsFile(file);
  for (const { place, document } of [...imported.records, ...imported.overrides]) {
    if (document.consumer_id === document.consumer_name && !document.rate_limiting_id && !document.id)
      imported.refuse(place, document, "it needs a consumer_id here; `records export` gives one for every name");
  }
  if (imported.problems.length > 0) throw new InputError(problemsIn(file ?? "", imported));
  const records = new RecordView(() => undefined);
  await records.apply(imported.records.map(({ value }) => ({ key: value.id, before: undefined, after: value })));
  records.loaded = true;
  const overrides = new OverrideView();
  overrides.apply(imported.overrides.map(({ value }) => ({ id: value.id, after: value })));
  return { records, overrides };
}

function listsIn(content: unknown, file: string): Record<"records" | "overrides", unknown[]> {
  const parts = isMapping(content) ? Object.entries(content) : [["records", content ?? "nothing"] as const];
  const lists = Object.fromEntries(parts.map(([name, list]) => [name.toLowerCase(), list ?? []]));
  const { records = [], overrides = [], ...others } = lists;
  const isWhole = parts.length > 0 && parts.length === Object.keys(lists).length && Object.keys(others).length === 0;
  if (isWhole && Array.isArray(records) && Array.isArray(overrides)) return { records, overrides };
  const message = "expected a list of records, bare or under `records:`, or CSV with a column consumer_id";
  throw new InputError([{ where: file, message }]);
}

function parse(file: string, text: string): unknown {
  try {
    return load(text, { schema: SCHEMA });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const where = error.mark ? `${file}:${error.mark.line + 1}` : file;
    throw new InputError([{ where, message: `not valid YAML or JSON: ${error.reason}` }]);
  }
}
