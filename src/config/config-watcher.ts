import { isDeepStrictEqual } from "node:util";
import { InputError } from "../base/problems.js";
import { readText } from "../base/text-file.js";
import { type Config, type ConfigSource, loadConfig } from "./config.js";

/** Each file's text, or undefined when it cannot be read. */
type Texts = Map<string, string | undefined>;

/**
 * Notices a change by reading the files. Unlike file system events, that works alike for a write in place, a rename,
 * a delete and recreate, and Kubernetes' swap of a symlink further up the path.
 */
export class ConfigWatcher {
  /** As they were at the last attempt to load. */
  private loaded: Texts = new Map();
  private lastSeen: Texts = new Map();

  constructor(private readonly source: ConfigSource) {}

  /** Throws an InputError unless all is well. */
  load(): Config {
    const reloading = this.loaded.size > 0;
    const texts: Texts = new Map();
    this.loaded = texts;
    return loadConfig(this.source, (file) => {
      texts.set(file, undefined);
      const text = readText(file);
      texts.set(file, text);
      // An empty file is valid YAML, and would put every limit back to its default.
      if (reloading && text.trim() === "") {
        throw new InputError([{ where: file, message: "the file is empty, so it is taken as half-written" }]);
      }
      return text;
    });
  }

  /** Whether the files differ from those last loaded, and have held still since the last call. */
  hasChanged(): boolean {
    const before = this.lastSeen;
    this.lastSeen = new Map([...this.loaded.keys()].map((file) => [file, textOrNothing(file)]));
    return !isDeepStrictEqual(this.lastSeen, this.loaded) && isDeepStrictEqual(this.lastSeen, before);
  }
}

function textOrNothing(file: string): string | undefined {
  try {
    return readText(file);
  } catch {
    return undefined;
  }
}
