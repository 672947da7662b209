// Reads lines by the `log_format` that nginx wrote them with.
import { InputError } from "../base/problems.js";
import { type LineReader, PREFIX, TEXT } from "./log-entry.js";
import { NAMES, NamedFields } from "./named-fields.js";

const VARIABLE = /\$(?:\{(\w+)\}|(\w+))/;
const DIRECTIVE = /^log_format\s+\S+\s+(?:escape=\w+\s+)?/;
const QUOTED_PIECE = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"/g;
const ADDRESSES = ["remote_addr", "realip_remote_addr", "proxy_add_x_forwarded_for", "http_x_forwarded_for"];

/** The variables that hold the character which usually ends a field. */
const SHAPES = new Map([
  ["time_local", String.raw`\S+ [+-]\d{4}`],
  ["request", String.raw`\S+ \S+ HTTP/[\d.]+|-?`],
]);

/** `format` is the format string, or the whole directive as nginx.conf has it. */
export function nginxFormatReader(format: string, header: string): LineReader {
  const pieces = formatString(format.trim()).trim().split(VARIABLE);
  const names: string[] = [];
  let pattern = literal(pieces[0] ?? "");
  for (let at = 1; at < pieces.length; at += 3) {
    const name = (pieces[at] ?? pieces[at + 1] ?? "").toLowerCase();
    const after = pieces[at + 2] ?? "";
    names.push(name);
    pattern += `(${fieldPattern(name, after[0])})${literal(after)}`;
  }
  const fields = new NamedFields(header);
  requireVariables(names, [...ADDRESSES, ...fields.headerNames]);

  const shape = new RegExp(`^(?:${PREFIX} )??${pattern}`);
  return (line) => {
    const match = shape.exec(line);
    if (match === null) return undefined;
    const values: Record<string, string | undefined> = {};
    for (const [at, name] of names.entries()) values[name] = match[at + 1];
    return fields.entryOf(values, "custom");
  };
}

function formatString(given: string): string {
  const pieces = given.replace(DIRECTIVE, "");
  const isQuoted = pieces !== given || given.startsWith("'");
  const text = isQuoted ? Array.from(pieces.matchAll(QUOTED_PIECE), ([, a, b]) => a ?? b).join("") : given;
  return text.replaceAll("\\t", "\t").replace(/\\(["'])/g, "$1");
}

/** A field ends at the next character of the format, so no line can make the match try many splits. */
function fieldPattern(name: string, next = " "): string {
  if (next === '"') return TEXT;
  const shape = next === " " || name === "time_local" ? SHAPES.get(name) : undefined;
  // A list of addresses or of upstreams has ", " or " : " between its items.
  return shape ?? (next === " " ? "(?:, | : |[^ ,]|,(?! ))*" : `[^${literal(next)}]*`);
}

function literal(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

function requireVariables(names: readonly string[], addresses: readonly string[]): void {
  const has = (any: readonly string[]): boolean => any.some((name) => names.includes(name));
  const missing = [
    !has(NAMES.time) && "$time_local, $time_iso8601 or $msec",
    !(has(["request"]) || (has(NAMES.method) && has(NAMES.path))) && "$request, or $request_method and $request_uri",
    !has(addresses) && "$remote_addr",
  ].filter((needed) => needed !== false);
  if (missing.length === 0) return;
  const messages =
    names.length === 0
      ? ["it has no nginx variable, such as $remote_addr; put single quotes round it, or the shell removes them"]
      : missing.map((needed) => `it needs ${needed}`);
  throw new InputError(messages.map((message) => ({ where: "--log-format", message })));
}
