// A subject is whose calls a counter counts. Its text is part of a Redis key, and so a stored format.
import type { Call } from "./call.js";

export function consumerSubject(consumerId: string): string {
  return `consumer:${consumerId}`;
}

/** Callers with no address share one counter, or having none would be a way round the limit. */
export function addressSubject(kind: "anonymous" | "unidentified" | "wasted" | "suspect", { client }: Call): string {
  return `${kind}:${client?.group ?? "unknown"}`;
}

/** A range has one counter. A new penalty on the same range starts a new one. */
export function penaltySubject(range: string, createdAt: number): string {
  return `penalty:${range}@${createdAt}`;
}

export function preflightSubject(range: string, createdAt: number): string {
  return `${penaltySubject(range, createdAt)}:preflights`;
}

export function scopeSubject(scope: string, by: "address" | "consumer", owner: string): string {
  return `self_service:${scope}:${by}:${owner}`;
}

export function globalScopeSubject(scope: string): string {
  return `self_service:${scope}:global`;
}

export function loginAddressSubject(address: string): string {
  return `auth:address:${address}`;
}

/** `asker` is the Consumer that is checking another's password. */
export function accountSubject(account: string, asker: string | undefined): string {
  return `auth:account:${account}${asker ? `:for:${asker}` : ""}`;
}

/** The calls that a quota's subject makes in one group of routes. */
export function groupSubject(group: string, subject: string): string {
  return `group:${group}:${subject}`;
}

/** The quota's subject that a group's subject belongs to. Any other subject is its own. */
export function ungrouped(subject: string): string {
  return subject.startsWith("group:") ? subject.slice(subject.indexOf(":", "group:".length) + 1) : subject;
}

export interface SubjectParts {
  readonly kind: string;
  /** A self-service subject's scope, or a group's name. */
  readonly scope: string | undefined;
  /** What a self-service, login or group counter is keyed by, such as `address`, `consumer`, `account` or `global`. */
  readonly by: string | undefined;
  /** The address, range, account or Consumer. Empty for a global counter. */
  readonly owner: string;
}

const SUBJECT = /^(?:(?:self_service|group):([^:]+):([^:]+)|auth:([^:]+)|[^:]*):?(.*)$/s;

export function parseSubject(subject: string): SubjectParts {
  const [, scope, scopeBy, loginBy, owner = ""] = SUBJECT.exec(subject) ?? [];
  return { kind: subject.slice(0, subject.indexOf(":")), scope, by: scopeBy ?? loginBy, owner };
}

export function isConsumerSubject(subject: string): boolean {
  return subject.startsWith("consumer:");
}

/** The limiter whose counter it is. */
export function limiterOf(subject: string): string {
  const { kind } = parseSubject(subject);
  return ["unidentified", "wasted", "suspect"].includes(kind) ? "identity" : kind;
}
