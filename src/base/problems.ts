import { closest, distance } from "fastest-levenshtein";

export interface Problem {
  /** `file:line`, a file, or an environment variable. */
  readonly where: string;
  readonly message: string;
}

const MAX_LISTED = 50;

/** Everything that is wrong with what the user gave us, at once. */
export class InputError extends Error {
  constructor(readonly problems: readonly Problem[]) {
    const lines = problems.slice(0, MAX_LISTED).map(({ where, message }) => printable(`${where}: ${message}`));
    if (problems.length > MAX_LISTED) lines.push(`and ${problems.length - MAX_LISTED} more`);
    super(lines.join("\n"));
  }
}

/** Keeps a file's text from steering the terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The end of a message about an unknown name. */
export function suggestion(name: string, valid: readonly string[]): string {
  if (valid.length === 0) return "";
  const typed = name.slice(0, 200);
  const nearest = closest(typed, valid);
  // A name that lacks its parents, such as `username`, is nearer in meaning than in spelling.
  const completed = distance(typed, nearest) > 2 && valid.find((other) => other.endsWith(`.${typed}`));
  if (!completed && distance(typed, nearest) > Math.max(2, typed.length * 0.6)) return "";
  return `; did you mean ${completed || nearest}?`;
}
