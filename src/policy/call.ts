import type { Identity } from "./identity.js";
import type { Refused } from "./verdict.js";

/** One request, as the limiters need to know it. */
export interface Call {
  readonly route: Route;
  /** Absent when Envoy's client has no IP address, as on a Unix socket. */
  readonly client: Client | undefined;
  /** Absent on an anonymous call. */
  readonly credential: Credential | undefined;
  /** A hash of the account that a login or a gateway's token names. */
  readonly account: string | undefined;
  /** The signal channel that the call publishes to or deletes, when its name could be read. */
  readonly channel: string | undefined;
  readonly findings: Findings;
}

/** What the limiters learn on the way to a verdict, for the access log and the reports. */
export interface Findings {
  /** Absent when no limiter needed to know. */
  caller: Identity | undefined;
  /** A refusal that shadow mode did not carry out. */
  shadowTrip: Refused | undefined;
}

export function noFindings(): Findings {
  return { caller: undefined, shadowTrip: undefined };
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
  readonly deletesChannel?: boolean | undefined;
  /** A penalty endpoint, which no penalty refuses, so that a mistake can be undone. */
  readonly managesPenalties?: boolean | undefined;
}

export interface Client {
  /** The address in its one canonical spelling. */
  readonly address: string;
  /** What per-address counters are keyed by: the address, or its IPv6 network. */
  readonly group: string;
  /** Skipped by per-address limits. */
  readonly exempt: boolean;
}

export interface Credential {
  /** A hash of everything on which OBP's answer depends. */
  readonly key: string;
  /** Names and values by turns, for the look-up. Secret. */
  readonly headers: readonly string[];
  /** A DAuth or Gateway Login token. These have no login call, so each one is an attempt. */
  readonly fromGateway: boolean;
  /** The proven certificates alone, which still name a Consumer when the rest fails. */
  readonly fallback: Credential | undefined;
}

/** Callers with no address share one counter, or having none would be a way round the limit. */
export function addressKey(call: Call): string {
  return call.client?.group ?? "unknown";
}
