import type { Refused } from "./verdict.js";

export interface Credential {
  /** A hash of everything on which OBP's answer depends. */
  readonly key: string;
  /** Alternating names and values, for the look-up. Secret. */
  readonly headers: readonly string[];
  /** A DAuth or Gateway Login token. These have no login call, so each one is an attempt. */
  readonly fromGateway: boolean;
  /** An OAuth 1 signature, which covers the URL and so cannot be looked up. */
  readonly isOAuth1?: boolean;
  /** The proven certificates alone, which still name a Consumer when the rest fails. */
  readonly fallback: Credential | undefined;
}

export type Identity =
  | { readonly kind: "consumer"; readonly consumerId: string }
  | { readonly kind: "anonymous" }
  /** OBP accepts the credential, or may, but will not say whose it is. */
  | { readonly kind: "unnamed" }
  /** OBP rejected the credential, with this answer. */
  | { readonly kind: "failed"; readonly status: number; readonly body: string }
  | Unknown;

/** OBP gave no answer in time. */
export interface Unknown {
  readonly kind: "unknown";
  /** The look-up never began, because its address has too many others waiting. */
  readonly queued: boolean;
  /** The answer, should one still come. It always settles. */
  readonly late?: Promise<Identity | undefined>;
}

export const ANONYMOUS: Identity = { kind: "anonymous" };
export const UNNAMED = { kind: "unnamed" } as const;

/** One call's question: who does this credential belong to? */
export interface IdentityQuery {
  /** The client's address, which OBP checks a gateway's token against. */
  readonly address: string | undefined;
  /** Whose share of the queue the look-up takes. */
  readonly sender: string;
  /** Whether the sender's look-ups must go one at a time. */
  isSerial(): boolean;
  readonly waitMs: number;
  /** Asked just before a look-up would go to OBP. A refusal stops it. */
  veto(): Promise<Refused | undefined>;
  /**
   * Told of the look-up that this call caused, even if the call has stopped waiting for it. `respelt`: OBP accepted
   * a spelling that clients do not write, and there is no end to such spellings.
   */
  lookedUp(identity: Identity | undefined, respelt: boolean): Promise<void>;
}

/** OBP's answers about credentials. Neither method fails. */
export interface Identities {
  /** From this replica's memory. */
  known(credential: Credential, address: string | undefined): Identity | undefined;
  /** From the other replicas, or else from OBP. */
  find(credential: Credential, query: IdentityQuery): Promise<Identity | Refused>;
}
