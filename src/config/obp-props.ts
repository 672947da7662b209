// The props that an OBP runs with, from its props files and the variables that outrank them.
import { Pair, parseLines } from "dot-properties";
import { InputError, type Problem } from "../base/problems.js";
import type { ReadText } from "../base/text-file.js";
import { type Input, isManifest, Manifests, type Variable, variablesInLines } from "./obp-variables.js";

export interface Prop {
  readonly value: string;
  readonly where: string;
}

/** Which props to read. No other is kept or quoted, since it may be a secret. */
export interface Wanted {
  has(prop: string): boolean;
  /** A variable's name does not tell its dots from its underscores, nor its letter case. */
  propIn(variable: string): string | undefined;
}

const PREFIX_PROP = "system_environment_property_name_prefix";
/** Every OBP's props have one of these. */
const SIGNS_OF_OBP = /^(hostname|connector|db\.(driver|url)|api_instance_id|server_mode|starConnector_\w+)$/;
/** OBP's own `${prop}`, a shell's or Compose's `$NAME`, Kubernetes' `$(NAME)`, and a template's braces. */
const REFERENCE = /\$[{(A-Za-z_]|\{\{/;

/** Variables outrank props. Among equals the later wins, as in Java and Compose. */
export function readObpProps(
  inputs: readonly Input[],
  wanted: Wanted,
  readFile: ReadText,
): { props: Map<string, Prop>; remarks: string[] } {
  const problems: Problem[] = [];
  const remarks: string[] = [];
  const plain = inputs.filter(({ text }) => !isManifest(text));
  const prefix = new Map(plain.flatMap(propsIn)).get(PREFIX_PROP)?.value ?? "OBP_";
  const others = inputs.filter((input) => !plain.includes(input));
  const manifests = new Manifests(others, prefix, problems, remarks);

  const fromProps: [string, Prop][] = [];
  const variables: Variable[] = [];
  const idle: Input[] = [];
  for (const input of inputs) {
    const { variables: own, inner } = plain.includes(input)
      ? { variables: [], inner: [input] }
      : manifests.read(input.file, readFile);
    const props = inner.flatMap(propsIn);
    const ofObp = [...inner.flatMap(variablesInLines), ...own].filter(({ name }) => name.startsWith(prefix));
    const isObps = ([name]: [string, Prop]): boolean => wanted.has(name) || SIGNS_OF_OBP.test(name);
    if (ofObp.length === 0 && !props.some(isObps)) idle.push(input);
    fromProps.push(...props.filter(([name]) => wanted.has(name)));
    variables.push(...ofObp.filter(({ name }) => wanted.propIn(name.slice(prefix.length))));
    problems.push(...disagreements(own.filter((variable) => variables.includes(variable))));
  }
  const unexplained = idle.filter(
    ({ file }) => !manifests.isLinked(file) && !problems.some(({ where }) => where.startsWith(file)),
  );
  problems.push(...unexplained.map((input) => ({ where: input.file, message: whyNothingIn(input, prefix) })));

  const props = new Map(fromProps);
  const inForce = new Map(variables.toSorted((a, b) => +a.isOwn - +b.isOwn).map((each) => [each.name, each]));
  for (const { name, value, source, where } of inForce.values()) {
    const prop = wanted.propIn(name.slice(prefix.length)) ?? name;
    if (value === undefined) problems.push({ where, message: `${name} comes from ${source}` });
    else props.set(prop, { value: value.trim(), where });
  }

  const given = [
    ...fromProps,
    ...variables.map((each) => [wanted.propIn(each.name.slice(prefix.length)), each] as const),
  ];
  for (const [name, { value, where }] of props) {
    const outranked = given.filter(([other, prop]) => other === name && (prop.value?.trim() ?? value) !== value);
    if (outranked.length > 0)
      remarks.push(
        `${where}: ${name} outranks the other value at ${outranked.map(([, prop]) => prop.where).join(", ")}.`,
      );
    if (REFERENCE.test(value)) {
      const message = `${name} refers to another value; write that in its place, or import the output of \`env\` in OBP's container`;
      problems.push({ where, message });
    }
    if (value !== "") continue;
    props.delete(name);
    remarks.push(`${where}: ${name} is empty, and was taken as not set.`);
  }
  if (variables.length + fromProps.length === 0)
    remarks.push("Nothing given bears on rate limiting, so these are OBP's defaults.");
  if (problems.length > 0) throw new InputError(problems);
  return { props, remarks };
}

function propsIn({ file, text }: Input): [string, Prop][] {
  let line = 1;
  let counted = 0;
  return parseLines(text, true).flatMap((node): [string, Prop][] => {
    if (!(node instanceof Pair)) return [];
    line += text.slice(counted, node.range[0]).match(/\r\n?|\n/g)?.length ?? 0;
    counted = node.range[0];
    return [[node.key, { value: node.value.trim(), where: `${file}:${line}` }]];
  });
}

/** One file may describe several OBPs, and nothing says which is meant. */
function disagreements(variables: readonly Variable[]): Problem[] {
  return variables.flatMap(({ name, value, where, isOwn }) => {
    const first = variables.find((other) => other.name === name && other.isOwn === isOwn);
    if (first === undefined || first.value === value || first.where === where) return [];
    return { where, message: `${name} has another value at ${first.where}; import one OBP's variables at a time` };
  });
}

function whyNothingIn({ text }: Input, prefix: string): string {
  if (text.includes("\0") && !/\w=\w/.test(text)) return "it is not UTF-8 text; save it as UTF-8";
  return `it holds none of OBP's props, and no variable that starts with ${prefix}`;
}
