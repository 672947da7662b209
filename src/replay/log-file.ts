import { once } from "node:events";
import { createReadStream, type ReadStream, statSync } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { unreadable } from "../base/text-file.js";
import { type Entry, readEntry } from "./log-formats.js";

/** Far above the 60 KB of headers that Envoy takes. */
const MAX_LINE = 1024 * 1024;
const GZIP_STARTS_WITH = 0x1f;
export const EXAMPLES = 5;

export interface BadLine {
  readonly where: string;
  readonly text: string;
}

/** One access log, read a chunk at a time. `-` is standard input. */
export class LogFile {
  readonly name: string;
  /** 0 when it is not known. */
  readonly size: number;
  entriesRead = 0;
  badLines = 0;
  readonly firstBadLines: BadLine[] = [];
  /** Why a gzip stream ended early. The lines before that point count. */
  damage: string | undefined;
  private lines = 0;
  private file: ReadStream | undefined;

  constructor(private readonly path: string) {
    this.name = path === "-" ? "standard input" : path;
    try {
      this.size = path === "-" ? 0 : statSync(path).size;
    } catch (error) {
      throw unreadable(path, error);
    }
  }

  get bytesRead(): number {
    return this.file?.bytesRead ?? 0;
  }

  async *entries(): AsyncGenerator<Entry[], undefined> {
    let rest = "";
    try {
      for await (const text of (await this.open()).setEncoding("utf8") as AsyncIterable<string>) {
        const lines = (rest + text).split("\n");
        rest = (lines.pop() ?? "").slice(0, MAX_LINE);
        yield this.read(lines);
      }
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      if (!code?.startsWith("Z_")) throw unreadable(this.name, error);
      this.damage = message;
    }
    yield this.read([rest]);
  }

  private async open(): Promise<Readable> {
    if (this.path !== "-") this.file = createReadStream(this.path);
    const bytes: Readable = this.file ?? process.stdin;
    // Standard input has no name to go by.
    await once(bytes, "readable");
    const first: Buffer | null = bytes.read(1);
    if (first !== null) bytes.unshift(first);
    // An error in either stream comes out of the second.
    return first?.[0] === GZIP_STARTS_WITH ? pipeline(bytes, createGunzip(), () => undefined) : bytes;
  }

  private read(lines: readonly string[]): Entry[] {
    const entries: Entry[] = [];
    for (const untrimmed of lines) {
      this.lines++;
      const line = untrimmed.trim();
      const entry = line.length < MAX_LINE ? readEntry(line) : undefined;
      if (entry !== undefined) entries.push(entry);
      else if (line !== "" && ++this.badLines <= EXAMPLES) {
        // A query can hold a credential.
        this.firstBadLines.push({
          where: `${this.name}:${this.lines}`,
          text: line.slice(0, 120).replace(/\?\S*/g, "?..."),
        });
      }
    }
    this.entriesRead += entries.length;
    return entries;
  }
}
