// js-yaml, because the library that reads the settings keeps every token's place and is too slow for 100,000 records.
import { FAILSAFE_SCHEMA, load, mergeTag, nullCoreTag, YAMLException } from "js-yaml";
import { isMapping } from "../../base/json.js";
import { InputError } from "../../base/problems.js";
import { readText } from "../../base/text-file.js";
import { MAX_IMPORTED, RecordImport } from "./record-import.js";
import type { StoredRecord } from "./stored-record.js";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
/** Every scalar is text, so that an id such as 007 stays whole. */
const SCHEMA = FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag);

/** YAML or JSON: a list of records, bare or under `records`. Throws an InputError with every problem in it. */
export function readRecordsFile(file: string): StoredRecord[] {
  const content = parse(file);
  const [name, inner] = (isMapping(content) && Object.keys(content).length === 1 && Object.entries(content)[0]) || [];
  const list = name?.toLowerCase() === "records" ? (inner ?? []) : content;
  const refuse = (message: string): InputError => new InputError([{ where: file, message }]);
  if (!Array.isArray(list)) throw refuse("expected a list of records, bare or under `records:`");
  if (list.length > MAX_IMPORTED) throw refuse(`an import has at most ${MAX_IMPORTED} records`);

  const imported = new RecordImport();
  for (const item of list) imported.add(isMapping(item) ? item : {});
  if (imported.problems.length === 0) return imported.records;
  throw new InputError(imported.problems.map(({ where, message }) => ({ where: `${file}: ${where}`, message })));
}

function parse(file: string): unknown {
  try {
    return load(readText(file, { maxBytes: MAX_FILE_BYTES }), { schema: SCHEMA });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const where = error.mark ? `${file}:${error.mark.line + 1}` : file;
    throw new InputError([{ where, message: `not valid YAML or JSON: ${error.reason}` }]);
  }
}
