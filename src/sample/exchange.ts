// What the sample OBP's endpoints take and give.
import type { Pattern } from "../routes/path-tree.js";
import type { Caller, User } from "./directory.js";

export interface SampleRequest {
  readonly method: string;
  /** With the query. */
  readonly url: string;
  /** Each line as it came, in its own letter case. */
  readonly headers: readonly (readonly [name: string, value: string])[];
  readonly body: string;
  readonly clientAddress: string;
}

export interface Context {
  readonly request: SampleRequest;
  readonly caller: Caller;
  /** The path's segments, by the names of the pattern's variables. */
  readonly named: Readonly<Record<string, string>>;
}

export type Reply = readonly [status: number, body?: unknown];

export interface Endpoint extends Pattern {
  /** It reads the credential itself, or needs none. */
  readonly unauthenticated?: boolean;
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

export const NOT_LOGGED_IN = "OBP-20001: User not logged in. Authentication is required!";

export function requireUser({ user }: Caller): User {
  if (user === undefined) throw new ObpError(401, NOT_LOGGED_IN);
  return user;
}

export function requireRole(caller: Caller, role: string): User {
  const user = requireUser(caller);
  if (!user.roles.includes(role)) throw new ObpError(403, `OBP-20006: User is missing one or more roles: ${role}`);
  return user;
}

/** The first line wins. */
export function firstHeader(request: SampleRequest, name: string): string | undefined {
  return request.headers.find(([other]) => other.toLowerCase() === name.toLowerCase())?.[1];
}
