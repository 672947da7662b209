import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
  type YAMLError,
} from "yaml";
import { InputError, type Problem } from "../base/problems.js";

export type YamlPath = readonly PropertyKey[];

/** A YAML file's content, and the line of any part of it. */
export class YamlFile {
  /** Every scalar is text or null, so `100` and `"100"` read alike and a password such as `0123` stays whole. */
  readonly content: unknown;
  private readonly lines = new LineCounter();
  private readonly document: Document | undefined;

  constructor(
    readonly name: string,
    source: string,
  ) {
    // YAML takes a lone CR as the end of a line, and the library does not.
    const text = source.replace(/\r\n?/g, "\n");
    const documents = parseAllDocuments(text, {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      prettyErrors: false,
      logLevel: "error",
      lineCounter: this.lines,
    });
    const [document, second] = documents.filter(({ contents }) => !(isScalar(contents) && contents.value === null));
    const problems = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings]).map(this.problemOf);
    if (second)
      problems.push({ where: this.at(second.range[0]), message: "a second YAML document starts here; use one" });
    const misindented = /^ *[\t\u00a0]|:\u00a0/m.exec(text);
    if (problems.length > 0 && misindented) {
      throw new InputError([
        { where: this.at(misindented.index), message: "not valid YAML: use plain spaces, not tabs or no-break spaces" },
      ]);
    }
    // One slip often derails the parser, and the errors after it say nothing new.
    if (problems.length > 0)
      throw new InputError(problems.filter((p, i) => p.where !== problems[i - 1]?.where).slice(0, 5));
    this.document = document;
    try {
      this.content = document?.toJS({ maxAliasCount: 10_000 }) ?? null;
    } catch {
      const message = "an alias has no anchor or expands too far; put quotes round a value that starts with *";
      let offset = 0;
      visit(document ?? null, {
        Alias: (_, alias) => {
          if (document && !alias.resolve(document)) offset ||= alias.range?.[0] ?? 0;
        },
      });
      throw new InputError([{ where: this.at(offset), message }]);
    }
  }

  /** `file:line` of the part at `path`, or of the nearest part that holds it. */
  where(path: YamlPath): string {
    let node: unknown = this.document?.contents;
    let offset = 0;
    for (const step of path) {
      const pair = isMap(node) ? node.items.find(({ key }) => String(key) === step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const marker = pair?.key ?? node;
      if (isNode(marker)) offset = marker.range?.[0] ?? offset;
    }
    return this.at(offset);
  }

  private at(offset: number): string {
    return `${this.name}:${this.lines.linePos(offset).line}`;
  }

  private readonly problemOf = ({ pos, code, message }: YAMLError): Problem => {
    // What follows a colon quotes the file, perhaps a password.
    const cause = message.split(": ", 1)[0];
    const quotable = !["DUPLICATE_KEY", "TAB_AS_INDENT", "BAD_INDENT"].includes(code);
    const hint = quotable ? " (a value with one of { } [ ] , : ! & * in it may need quotes)" : "";
    return { where: this.at(pos[0]), message: `not valid YAML: ${cause}${hint}` };
  };
}
