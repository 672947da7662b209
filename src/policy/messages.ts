// OBP's clients match on these texts, so they are OBP's to the letter.
import type { Usage, Window } from "./counting.js";
import { BLOCKED, wholeSeconds } from "./periods.js";

export const QUOTA_CODE = "OBP-10018";
const TOO_MANY = `${QUOTA_CODE}: Too Many Requests.`;

export function consumerMessage(consumerId: string, { limit, period }: Window): string {
  return limit === BLOCKED
    ? `${TOO_MANY} This Consumer is blocked: its active rate limit per ${period.name} is 0 (consumer_id: ${consumerId}).`
    : `${TOO_MANY} We only allow ${limit} requests per ${period.name} for this Consumer (consumer_id: ${consumerId}).`;
}

export function anonymousMessage({ window: { limit } }: Usage): string {
  return limit === BLOCKED
    ? `${TOO_MANY} Anonymous access is blocked: the anonymous rate limit per hour is 0.`
    : `${TOO_MANY} We only allow ${limit} requests per hour for anonymous access.`;
}

/** Ours alone: OBP has no groups. */
export function groupMessage(group: string, consumerId: string | undefined, { limit, period }: Window): string {
  const caller = consumerId === undefined ? "this address" : `this Consumer (consumer_id: ${consumerId})`;
  return `${TOO_MANY} We only allow ${limit} requests per ${period.name} in the group ${group} for ${caller}.`;
}

/** Without it, a refusal that says that calls remain would be a puzzle. */
export function withCost(message: string, cost: number): string {
  return cost === 1 ? message : `${message} This request counts as ${cost}.`;
}

/** Ours alone: OBP always knows its caller. */
export function unidentifiedMessage({ window: { limit } }: Usage): string {
  return `${TOO_MANY} We only allow ${limit} requests per minute while the caller cannot be identified.`;
}

export function selfServiceMessage(scope: string, { window, resetMs }: Usage): string {
  return (
    "OBP-10060: Too Many Requests for a self-service endpoint. " +
    `The rate limit for ${scope} is ${rate(window)}. Try again in ${wholeSeconds(resetMs)} seconds.`
  );
}

export function selfServiceWarning(scope: string, window: Window, announcedFrom: string | undefined): string {
  return (
    "OBP-10059: Could conflict with a Future Rate Limit: " +
    `This request might exceed the rate limit for ${scope} (${rate(window)}) in the future` +
    (announcedFrom === undefined ? "." : `, from ${announcedFrom}.`)
  );
}

export function authenticationMessage(): string {
  return "OBP-10061: Too Many Requests for authentication. Too many login attempts from this address or for this account.";
}

export function penaltyMessage(perMinute: number, expiresAt: number): string {
  return (
    "OBP-10062: Too Many Requests. This address is under a temporary rate limit set by an operator. " +
    `This address is limited to ${perMinute} requests per minute until ${new Date(expiresAt).toISOString()}.`
  );
}

function rate({ limit, period }: Window): string {
  return `${limit} per ${period.name}`;
}
