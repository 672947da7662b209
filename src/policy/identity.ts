import type { Refused } from "./verdict.js";

export interface Credential {
  /** A hash of everything on which OBP's answer depends. */
  readonly key: string;
  /** Alternating names and values, for the look-up. Secret. */
  readonly headers: readonly string[];
  /** A DAuth or Gateway Login token. These have no login call, so each one is an attempt. */
  readonly fromGateway: boolean;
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
  /** OBP gave no answer in time. `queued`: the look-up had to wait behind others. */
  | { readonly kind: "unknown"; readonly queued: boolean };

export const ANONYMOUS: Identity = { kind: "anonymous" };
export const UNNAMED = { kind: "unnamed" } as const;

/** One call's question: who does this credential belong to? */
export interface IdentityQuery {
  /** The client's address, which OBP checks a gateway's token against. */
  readonly address: string | undefined;
  readonly waitMs: number;
  /** Asked just before a look-up would go to OBP. A refusal stops it. */
  veto(): Promise<Refused | undefined>;
  /** Told of the look-up that this call caused, even if the call has stopped waiting for it. */
  lookedUp(identity: Identity): Promise<void>;
}

/** OBP's answers about credentials. Neither method fails. */
export interface Identities {
  /** From this replica's memory. */
  known(credential: Credential, address: string | undefined): Identity | undefined;
  /** From the other replicas, or else from OBP. */
  find(credential: Credential, query: IdentityQuery): Promise<Identity | Refused>;
}
