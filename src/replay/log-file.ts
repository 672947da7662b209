import { once } from "node:events";
import { createReadStream, type ReadStream, statSync } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { parseJson, stringField } from "../base/json.js";
import { unreadable } from "../base/text-file.js";
import type { Entry, LineReader } from "./log-entry.js";

/** Far above the 60 KB of headers that Envoy takes. */
const MAX_LINE = 1024 * 1024;
/** A CR that ends a chunk waits for the next, which may start with its LF. */
const LINE_END = /\r\n|\n|\r(?!$)/;
const GZIP_STARTS_WITH = 0x1f;
/** Its pieces are of 16 KB, which can be a third as many characters. */
const DOCKER_CUTS_NEAR = 5000;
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
  private unfinished = "";
  private file: ReadStream | undefined;

  constructor(
    private readonly path: string,
    private readonly readLine: LineReader,
  ) {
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
        const lines = (rest + text).split(LINE_END);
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
      const line = this.outOfDocker(untrimmed.trim());
      const entry = line.length < MAX_LINE ? this.readLine(line) : undefined;
      if (entry !== undefined) entries.push(entry);
      else if (line !== "" && ++this.badLines <= EXAMPLES) {
        // A query can hold a credential.
        this.firstBadLines.push({
          where: `${this.name}:${this.lines}`,
          text: line.slice(0, 120).replace(/\?[^"]*/g, "?..."),
        });
      }
    }
    this.entriesRead += entries.length;
    return entries;
  }

  /** Docker's json-file driver wraps each line, and cuts a long one into several. Empty until the last of them. */
  private outOfDocker(line: string): string {
    const piece = line.startsWith('{"log":') ? stringField(parseJson(line), "log") : undefined;
    if (piece === undefined) return line;
    const text = (this.unfinished + piece).slice(0, MAX_LINE);
    const goesOn = piece.length >= DOCKER_CUTS_NEAR && !piece.endsWith("\n");
    this.unfinished = goesOn ? text : "";
    return goesOn ? "" : text.trim();
  }
}
