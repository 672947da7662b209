export interface Outcome {
  readonly result: "ok" | "warning" | "problem";
  readonly detail: string;
  /** What to change. */
  readonly fix?: string;
}

export function ok(detail: string): Outcome {
  return { result: "ok", detail };
}

export function warning(detail: string, fix: string): Outcome {
  return { result: "warning", detail, fix };
}

export function problem(detail: string, fix: string): Outcome {
  return { result: "problem", detail, fix };
}
