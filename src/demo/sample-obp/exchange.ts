// What the sample OBP's endpoints take and give.
import type { HeaderLines } from "../../obp/obp-client.js";
import type { Pattern } from "../../request/routes/path-tree.js";
import type { Caller, User } from "./directory.js";

export interface SampleRequest {
  readonly method: string;
  /** With the query. */
  readonly url: string;
  /** Each line as it came, in its own letter case. */
  readonly headers: HeaderLines;
  readonly body: string;
  readonly clientAddress: string;
}

export interface Context {
  readonly request: SampleRequest;
  readonly caller: Caller;
  /** The path's segments, by the names of the pattern's variables. */
  readonly named: Readonly<Record<string, string>>;
}

export type Reply = readonly [status: number, body?: unknown, headers?: Readonly<Record<string, number>>];

export interface Endpoint extends Pattern {
  /** It reads the credential itself, or needs none. */
  readonly unauthenticated?: boolean;
  /** The version that first had it, as in 5.1. Later versions hand it down. */
  readonly since?: number;
  readonly answer: (context: Context) => Reply;
}

/** Thrown to answer in OBP's error shape. */
export class ObpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function endpoint(method: string, path: string, answer: Endpoint["answer"]): Endpoint {
  return { methods: [method], path, answer };
}

/** An endpoint under `/obp/{version}/` that needs a user, and `role` if one is named. */
export function guarded(
  since: number,
  request: string,
  role: string | undefined,
  answer: Endpoint["answer"],
): Endpoint {
  const [method = "", path] = request.split(" ");
  const checked = endpoint(method, `/obp/{version}/${path}`, (context) => {
    if (role === undefined) requireUser(context.caller);
    else requireRole(context.caller, role);
    return answer(context);
  });
  return { ...checked, since };
}

export function versionNumber(segment: string | undefined): number {
  return Number.parseFloat(segment?.slice(1) ?? "");
}

export const NOT_LOGGED_IN = "OBP-20001: User not logged in. Authentication is required!";

export function requireUser({ user }: Caller): User {
  if (user === undefined) throw new ObpError(401, NOT_LOGGED_IN);
  return user;
}

export function requireRole(caller: Caller, role: string): User {
  const user = requireUser(caller);
  if (user.roles.includes(role) || caller.scopes?.includes(role)) return user;
  throw new ObpError(403, `OBP-20006: User is missing one or more roles: ${role}`);
}
