// OBP's environment variables, in the files that people keep them in.
import { dirname, isAbsolute, join } from "node:path";
import { parseEnv } from "node:util";
import { parseAllDocuments } from "yaml";
import { isMapping, type Mapping, mappingsIn, stringField } from "../base/json.js";
import type { Problem } from "../base/problems.js";

export interface Input {
  readonly file: string;
  readonly text: string;
}

export interface Variable {
  readonly name: string;
  /** Undefined when the file leaves it to something that we cannot see, which `source` names. */
  readonly value: string | undefined;
  readonly source?: string;
  readonly where: string;
  /** A container's own variable outranks one from an env file or a ConfigMap. */
  readonly isOwn: boolean;
}

/** What stands before a variable in a script, `export -p`, a Dockerfile, `docker run` or a systemd unit. */
const KEYWORD = /^\s*(?:(?:export|declare -x|ENV|-e|--env)\s+|(?:--env|Environment)=)?/;
const ALL_IN_QUOTES = /^(["'])([^"']*)\1$/;
const ASSIGNMENT = /^([A-Za-z_]\w*)\s*=(.*)$/;
/** A `#` that follows an open quote starts none. */
const COMMENT = /^((?:[^"'#]|"[^"]*"|'[^']*')*\s)#.*/;
const YAML_KEY = /^ *(?:- +)?(?:services|apiVersion|kind|env|environment|OBP_\w+) *:(?:\s|$)/m;
const JSON_START = /^\s*(\[\s*)?\{/;
const YAML_HINTS: readonly [sign: RegExp, hint: string][] = [
  [/\{\{/, "; render a chart first, with `helm template`"],
  [/^ *[\t\u00a0]|:\u00a0/m, "; use plain spaces, not tabs or no-break spaces"],
];
/** Deeper than a List of CronJobs, and so an end to an alias that holds itself. */
const MAX_DEPTH = 12;

export function isManifest(text: string): boolean {
  return YAML_KEY.test(text) || JSON_START.test(text);
}

export function variablesInLines({ file, text }: Input): Variable[] {
  return text.split(/\r\n?|[\n\0]/).flatMap((line, at): Variable[] => {
    const where = `${file}:${at + 1}`;
    if (/^\s*#/.test(line)) return [];
    const code = line.replace(COMMENT, "$1").trimEnd();
    const statement = code.replace(KEYWORD, "").replace(/\s*[\\;]$/, "");
    const [, name, rest = ""] = ASSIGNMENT.exec(statement.replace(ALL_IN_QUOTES, "$2")) ?? [];
    // A line at a time, since the parser joins a line that it cannot read to the next.
    const value = parseEnv(`value=${rest.trim()}`) as Record<string, string>;
    const others = mentionsIn(name === undefined ? code : rest, where);
    return name === undefined ? others : [{ name, value: value.value ?? "", where, isOwn: false }, ...others];
  });
}

/** So that a variable set in some other way is an error, and is not lost in silence. */
function mentionsIn(text: string, where: string): Variable[] {
  const source = "a form that cannot be read; write NAME=value on a line of its own";
  return Array.from(text.matchAll(/(?<![\w${])([A-Z]+_\w+)(?=["']?(?:\s*[=:]|\s+\S))/g), ([name]) => ({
    name,
    value: undefined,
    source,
    where,
    isOwn: true,
  }));
}

/** Compose files, Kubernetes objects, Helm's values and the like, as YAML or JSON. */
export class Manifests {
  private readonly documents = new Map<string, unknown[]>();
  /** The data of each ConfigMap and Secret, by its kind and name. */
  private readonly objects = new Map<string, Map<string, string>>();
  private readonly linked = new Set<string>();

  constructor(
    inputs: readonly Input[],
    private readonly prefix: string,
    private readonly problems: Problem[],
    private readonly remarks: string[],
  ) {
    for (const input of inputs) this.documents.set(input.file, this.parse(input));
    for (const object of [...this.documents.values()].flatMap(mappingsIn)) {
      if (holdsData(object)) this.objects.set(labelOf(object), dataOf(object));
    }
  }

  /** The variables in a file, and the props and env files that it holds or names. */
  read(file: string, readFile: (file: string) => string): { variables: Variable[]; inner: Input[] } {
    const variables: Variable[] = [];
    const inner: Input[] = [];
    const walk = (node: unknown, label: string, depth: number): void => {
      const where = label === "" ? file : `${file} (${label})`;
      if (typeof node === "string") variables.push(...mentionsIn(node, where));
      if (typeof node !== "object" || node === null || depth > MAX_DEPTH) return;
      const own = ownVariables(node, where, (item) => this.valueIn(item, file));
      variables.push(...own.values());
      if (isMapping(node) && this.runsObp(node)) {
        variables.push(...mappingsIn(node.envFrom).flatMap((from) => this.variablesFrom(from, file, where)));
        inner.push(...envFilesOf(node, file).map((path) => ({ file: path, text: readFile(path) })));
      }
      for (const [key, child] of Object.entries(node)) {
        // Compose's extensions and Kubernetes' annotations are only copies.
        if (own.has(key) || key.startsWith("x-") || key === "annotations") continue;
        walk(child, label === "services" ? `service ${key}` : label || (key === "services" ? key : ""), depth + 1);
      }
    };
    for (const document of this.documents.get(file) ?? []) {
      const label = isMapping(document) ? labelOf(document) : "";
      if (!(isMapping(document) && holdsData(document))) {
        walk(document, label, 0);
        continue;
      }
      for (const [name, value] of dataOf(document)) {
        if (/\.(props|properties|env)$/.test(name)) inner.push({ file: `${file} (${name})`, text: value });
        else variables.push({ name, value, where: `${file} (${label})`, isOwn: false });
      }
    }
    return { variables, inner };
  }

  /** Whether the file is one half of a reference between a container and a ConfigMap or Secret. */
  isLinked(file: string): boolean {
    return this.linked.has(file) || mappingsIn(this.documents.get(file)).some((each) => this.linked.has(labelOf(each)));
  }

  private lookUp(object: string, from: string): Map<string, string> | undefined {
    if (this.objects.has(object)) this.linked.add(object).add(from);
    return this.objects.get(object);
  }

  private parse({ file, text }: Input): unknown[] {
    const source = text.replace(/\r\n?/g, "\n");
    const documents = parseAllDocuments(source, {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      logLevel: "error",
    });
    return documents.flatMap((document) => {
      try {
        if (document.errors[0]) throw document.errors[0];
        const content: unknown = document.toJS({ maxAliasCount: 10_000 });
        return stringField(content, "kind")?.endsWith("List") ? mappingsIn((content as Mapping).items) : [content];
      } catch {
        // The parser's own message quotes the file, which may hold a password.
        const line = document.errors[0]?.linePos?.[0].line;
        const hint = YAML_HINTS.find(([sign]) => sign.test(source))?.[1] ?? "";
        this.problems.push({ where: line ? `${file}:${line}` : file, message: `not valid YAML${hint}` });
        return [];
      }
    });
  }

  /** Another container's env files and ConfigMaps need not be at hand. */
  private runsObp({ name, image, env, environment }: Mapping): boolean {
    const names = [env, environment].flatMap((list) => (isMapping(list) ? Object.keys(list) : list));
    const isOurs = (item: unknown): boolean => `${stringField(item, "name") ?? item}`.startsWith(this.prefix);
    return image === undefined || /obp|openbank/i.test(`${name} ${image}`) || names.some(isOurs);
  }

  private valueIn({ value, valueFrom }: Mapping, file: string): Pick<Variable, "value" | "source"> {
    // As in an ECS task's secrets.
    if (typeof valueFrom === "string")
      return { value: undefined, source: "a store of secrets; import the output of `env` in OBP's container" };
    if (!isMapping(valueFrom)) return scalar(value ?? "");
    const reference = valueFrom.configMapKeyRef ?? valueFrom.secretKeyRef;
    const object = `${valueFrom.secretKeyRef ? "Secret" : "ConfigMap"} ${stringField(reference, "name")}`;
    return {
      value: this.lookUp(object, file)?.get(stringField(reference, "key") ?? ""),
      source: `${object}; name a file that holds it too`,
    };
  }

  private variablesFrom({ configMapRef, secretRef, prefix = "" }: Mapping, file: string, where: string): Variable[] {
    const reference = configMapRef ?? secretRef;
    const object = `${configMapRef ? "ConfigMap" : "Secret"} ${stringField(reference, "name")}`;
    const data = this.lookUp(object, file);
    if (data === undefined) {
      const message = `its variables come from ${object}, which is in none of the files`;
      // Secrets hold passwords rather than limits, and few may read them.
      if (secretRef || stringField(reference, "optional") === "true") this.remarks.push(`${where}: ${message}.`);
      else this.problems.push({ where, message: `${message}; name a file that holds it too` });
    }
    // With no prefix they are read where they stand.
    const prefixed = prefix === "" ? [] : [...(data ?? [])];
    return prefixed.map(([name, value]) => ({ name: `${prefix}${name}`, value, where, isOwn: false }));
  }
}

/** By key: `NAME: value` in a mapping, and `NAME=value` or `{ name, value }` in a list. */
function ownVariables(
  node: object,
  where: string,
  valueIn: (item: Mapping) => Pick<Variable, "value" | "source">,
): Map<string, Variable> {
  const found = new Map<string, Variable>();
  for (const [key, child] of Object.entries(node)) {
    const item = typeof child === "string" ? /^(\w+)(?:=(.*))?$/s.exec(child) : null;
    const name = Array.isArray(node) ? (item?.[1] ?? stringField(child, "name")) : key;
    if (name === undefined || !/^[A-Z][A-Z\d_]*$/.test(name)) continue;
    const value = !Array.isArray(node) ? scalar(child) : item ? scalar(item[2] ?? null) : valueIn(child);
    found.set(key, { name, ...value, where, isOwn: true });
  }
  return found;
}

function scalar(value: unknown): Pick<Variable, "value" | "source"> {
  if (typeof value === "string") return { value };
  const source =
    value === null
      ? "the shell that runs Compose; import the output of `docker compose config`"
      : "a template; render it first";
  return { value: undefined, source };
}

/** Those that Compose could not start without. */
function envFilesOf({ env_file: files }: Mapping, manifest: string): string[] {
  return [files ?? []]
    .flat()
    .filter((file) => stringField(file, "required") !== "false")
    .map((file) => stringField(file, "path") ?? `${file}`)
    .map((path) => (isAbsolute(path) ? path : join(dirname(manifest), path)));
}

function holdsData({ kind }: Mapping): boolean {
  return kind === "ConfigMap" || kind === "Secret";
}

function labelOf({ kind, metadata }: Mapping): string {
  return typeof kind === "string" ? `${kind} ${stringField(metadata, "name") ?? ""}`.trim() : "";
}

function dataOf({ kind, data, stringData }: Mapping): Map<string, string> {
  const entries = (values: unknown): [string, string][] =>
    Object.entries(isMapping(values) ? values : {}).map(([name, value]) => [name, `${value ?? ""}`]);
  const decoded = entries(data).map(([name, value]): [string, string] => [
    name,
    kind === "Secret" ? Buffer.from(value, "base64").toString() : value,
  ]);
  return new Map([...decoded, ...entries(stringData)]);
}
