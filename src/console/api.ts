import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { UsageService } from "../gen/obp/limiter/v1/usage_pb.js";

/** In memory alone, so that it is gone when the tab is. */
let token = "";

/** The empty token signs out. */
export function setToken(given: string): void {
  token = given;
}

/** By the limiter's clock, since the browser's may be wrong. */
let lastAnswerAt = "";

export function timeOfLastAnswer(): string {
  return lastAnswerAt;
}

const authorise: Interceptor = (next) => (request) => {
  if (token !== "") request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

const noteTime: Interceptor = (next) => async (request) => {
  const response = await next(request);
  lastAnswerAt = new Date(response.header.get("date") ?? Date.now()).toJSON();
  return response;
};

const transport = createConnectTransport({
  // Relative, so that it also works behind a proxy that adds a prefix.
  baseUrl: new URL(".", location.href).href,
  interceptors: [authorise, noteTime],
  defaultTimeoutMs: 10_000,
});

export const operator = createClient(OperatorService, transport);
export const usage = createClient(UsageService, transport);

export interface Failure {
  readonly message: string;
  readonly unanswered: boolean;
  readonly needsToken: boolean;
}

export function failureOf(error: unknown): Failure {
  const { code, cause, rawMessage } = ConnectError.from(error);
  // A bare status is from a proxy in front of the limiter.
  const unanswered = cause !== undefined || code === Code.DeadlineExceeded || /^HTTP 5\d\d$/.test(rawMessage);
  const message = unanswered ? "The limiter does not answer." : rawMessage;
  return { message, unanswered, needsToken: code === Code.Unauthenticated };
}
