import type { Credential, Identity } from "./identity.js";
import type { Refused, Verdict } from "./verdict.js";

/** One request, as the limiters need to know it. */
export interface Call {
  readonly route: Route;
  /** Absent when Envoy's client has no IP address, as on a Unix socket. */
  readonly client: Client | undefined;
  /** A browser's CORS preflight. */
  readonly isPreflight?: boolean;
  readonly findings: Findings;
  /** Fills in the three fields below, where that was put off so that a penalised address cannot cause the work. */
  readonly readContents?: () => void;
  /** Absent on an anonymous call. */
  readonly credential: Credential | undefined;
  /** A hash of the account that a login or a gateway's token names. */
  readonly account: string | undefined;
  /** The signal channel that the call publishes to or deletes, when its name could be read. */
  readonly channel: string | undefined;
}

/** What the limiters learn on the way to a verdict, for the access log and the reports. */
export interface Findings {
  /** Absent when no limiter needed to know. */
  caller: Identity | undefined;
  /** The call cost OBP a look-up that has not been charged, and will have been wasted if the call is refused. */
  costLookUp: boolean;
  /** A refusal that shadow mode did not carry out. */
  shadowTrip: Refused | undefined;
  /** What the quota said, which the verdict lacks when it describes a self-service scope. */
  quota: Verdict | undefined;
}

export function noFindings(): Findings {
  return { caller: undefined, costLookUp: false, shadowTrip: undefined, quota: undefined };
}

export const LOGINS = ["direct_login", "siwe", "verify_credentials"] as const;
export type Login = (typeof LOGINS)[number];

export const SIGNAL_SCOPE = "signal_channel_create";

/** What the route table says of a call. With nothing set, it is a Consumer call. */
export interface Route {
  readonly scope?: string | undefined;
  readonly login?: Login | undefined;
  /** Not subject to the Consumer quota or the anonymous ceiling. */
  readonly exempt?: boolean | undefined;
  /** Only a forgiving reading of the path matches, so OBP may serve it as something else. */
  readonly doubtful?: boolean | undefined;
  /** Routes that share limits of their own, beside the quota. */
  readonly group?: string | undefined;
  /** How many calls one request counts as, in the quota and in its group. 1 when absent. */
  readonly cost?: number | undefined;
  readonly deletesChannel?: boolean | undefined;
  /** A penalty endpoint, which no penalty refuses, so that a mistake can be undone. */
  readonly managesPenalties?: boolean | undefined;
}

/** Its credential is a password or a signature, and is never looked up, since that would be a second attempt. */
export function isLogin({ login, doubtful }: Route): boolean {
  return login !== undefined && login !== "verify_credentials" && !doubtful;
}

/** A login is counted as an attempt instead. */
export function meetsQuota(route: Route): boolean {
  return !route.exempt && !isLogin(route);
}

export interface Client {
  /** The address in its one canonical spelling. */
  readonly address: string;
  /** What per-address counters are keyed by: the address, or its IPv6 network. */
  readonly group: string;
  /** Skipped by per-address limits. */
  readonly exempt: boolean;
  /** Found in a header that Envoy's access log lacks. */
  readonly unlogged?: boolean;
}

/** `warned`: served, though over a limit that is in shadow mode. */
export const OUTCOMES = ["allowed", "warned", "refused"] as const;
export type Outcome = (typeof OUTCOMES)[number];

export function outcomeOf({ findings }: Call, { kind }: Verdict): Outcome {
  return kind === "allowed" && findings.shadowTrip !== undefined ? "warned" : kind;
}
