/** Undefined for text that is not JSON. The parser's own error quotes the text, which may hold a credential. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The string under `name`, when `value` is an object that has one. */
export function stringField(value: unknown, name: string): string | undefined {
  const field = isMapping(value) ? value[name] : undefined;
  return typeof field === "string" ? field : undefined;
}

/** OBP's JSON has no milliseconds. */
export function obpDate(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}

export type Mapping = Record<string, unknown>;

export function isMapping(value: unknown): value is Mapping {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The objects in a list. None when it is no list. */
export function mappingsIn(list: unknown): Mapping[] {
  return Array.isArray(list) ? list.filter(isMapping) : [];
}
