import { readFileSync, statSync } from "node:fs";
import { InputError } from "./problems.js";

/** Room for tens of thousands of routes. */
const MAX_CONFIG_BYTES = 4 * 1024 * 1024;

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder, not a file",
  EACCES: "there is no permission to read it",
  ERR_ENCODING_INVALID_ENCODED_DATA: "it is not UTF-8 text; save it as UTF-8",
};

/** As Excel's "Unicode Text" and Windows PowerShell's `>` write. */
const ENCODING_BY_MARK: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

export type ReadText = (file: string) => string;

export interface ReadOptions {
  readonly maxBytes?: number;
  /** For a file whose other content may be in any encoding, as Java's props are. */
  readonly lenient?: boolean;
}

export function readText(file: string, { maxBytes = MAX_CONFIG_BYTES, lenient = false }: ReadOptions = {}): string {
  try {
    if (statSync(file).size > maxBytes) throw new Error(`it is larger than ${maxBytes / 1024 / 1024} MB`);
    const bytes = readFileSync(file);
    const encoding = ENCODING_BY_MARK[bytes.toString("hex", 0, 2)] ?? "utf-8";
    return new TextDecoder(encoding, { fatal: !lenient }).decode(bytes);
  } catch (error) {
    throw unreadable(file, error);
  }
}

export function unreadable(file: string, error: unknown): InputError {
  const { code = "", message } = error as NodeJS.ErrnoException;
  return new InputError([{ where: file, message: CAUSES[code] ?? message }]);
}
