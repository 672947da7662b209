import type { Logger } from "pino";

export interface Author {
  /** Who or what made the change. */
  readonly by: string;
  readonly why?: string | undefined;
}

export interface WriteOptions {
  readonly author: Author;
  /** Only say what would change. */
  readonly dryRun: boolean;
}

export interface AuditedChange {
  readonly what: "record" | "override" | "penalty" | "counters" | "setting" | "routes";
  readonly id: string;
  readonly before: unknown;
  readonly after: unknown;
}

export type Audit = (change: AuditedChange, author: Author) => void;

export function auditTo(log: Logger): Audit {
  // Written whatever log.level says.
  const always = log.child({ event: "audit" }, { level: "info" });
  return ({ what, id, before = null, after = null }, { by, why }) =>
    always.info({ what, id, by, why: why || null, before, after }, `${what} changed`);
}
