import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";

/** In memory alone, so that it is gone when the tab is. */
let token = "";

export function signIn(given: string): void {
  token = given.trim();
}

const authorise: Interceptor = (next) => (request) => {
  if (token !== "") request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

export const operator = createClient(
  OperatorService,
  // Relative, so that it also works behind a proxy that adds a prefix.
  createConnectTransport({
    baseUrl: new URL(".", location.href).href,
    interceptors: [authorise],
    defaultTimeoutMs: 10_000,
  }),
);

export interface Failure {
  readonly message: string;
  readonly unanswered: boolean;
  readonly needsToken: boolean;
}

export function failureOf(error: unknown): Failure {
  const { code, cause, rawMessage } = ConnectError.from(error);
  const unanswered = cause !== undefined || code === Code.DeadlineExceeded;
  const message = unanswered ? "The limiter does not answer." : rawMessage;
  return { message, unanswered, needsToken: code === Code.Unauthenticated };
}
