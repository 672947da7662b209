import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import type { HeaderLines, ObpResponse } from "../../obp/obp-client.js";
import type { Replica } from "../../replica/replica.js";

export type Services = Pick<Replica, "consumers" | "records" | "penalties" | "config" | "health" | "propagated">;

/** One call to a rate-limit endpoint. */
export interface Exchange extends Services {
  readonly log: Logger;
  /** The path's segments, by the names of the endpoint's variables. */
  readonly named: Readonly<Record<string, string>>;
  readonly body: Buffer;
  /** The method and path, for the audit line. */
  readonly description: string;
  /** Sends the call to OBP with the caller's own headers, so that OBP authenticates, checks the Role and validates. */
  askObp(body?: Buffer): Promise<ObpResponse>;
}

export type Handler = (exchange: Exchange) => Promise<ObpResponse>;

export function succeeded({ status }: ObpResponse): boolean {
  return status >= 200 && status < 300;
}

/** Outside enforce mode, OBP is still the limiter. */
export function isEnforcing({ config }: Services): boolean {
  return config.rules.mode === "enforce";
}

/** A report: OBP's refusals go back untouched, and `amend` puts our figures into its successes. */
export function report(amend: (answer: ObpResponse, exchange: Exchange) => Promise<ObpResponse>): Handler {
  return async (exchange) => {
    const answer = await exchange.askObp();
    return succeeded(answer) && isEnforcing(exchange) ? amend(answer, exchange) : answer;
  };
}

/** Keeps OBP's other headers. Like OBP, it prints a success for people. */
export function withJson(answer: ObpResponse, json: unknown): ObpResponse {
  return withBody(answer, Buffer.from(JSON.stringify(json, null, 2)));
}

export function withBody(answer: ObpResponse, body: Buffer): ObpResponse {
  return { ...answer, headers: answer.headers.filter(([name]) => !/^(etag|last-modified)$/i.test(name)), body };
}

const ERROR_HEADERS: HeaderLines = [
  ["Content-Type", "application/json"],
  ["Access-Control-Allow-Origin", "*"],
];

/** In OBP's shape, and with an id that Envoy's access log has too. */
export function errorAnswer(status: number, message: string): ObpResponse {
  const headers: HeaderLines = [...ERROR_HEADERS, ["Correlation-Id", randomUUID()]];
  return { status, headers, body: Buffer.from(JSON.stringify({ code: status, message })) };
}

/** For a failure that OBP has no code of its own for. */
export function limiterError(status: number, cause: string): ObpResponse {
  return errorAnswer(status, `OBP-50000: Unknown Error.: ${cause}`);
}
