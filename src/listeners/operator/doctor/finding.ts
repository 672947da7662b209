export interface Finding {
  readonly result: "ok" | "warning" | "problem";
  readonly detail: string;
  /** What to change. */
  readonly fix?: string;
}

export function ok(detail: string): Finding {
  return { result: "ok", detail };
}

export function warning(detail: string, fix: string): Finding {
  return { result: "warning", detail, fix };
}

export function problem(detail: string, fix: string): Finding {
  return { result: "problem", detail, fix };
}
