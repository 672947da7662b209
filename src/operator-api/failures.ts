import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { causeOf } from "../operator/outage.js";

/** Operators are trusted with the cause. Connect alone would say "internal error". */
export const explainFailures: Interceptor = (next) => (request) => next(request).catch(rethrow);

function rethrow(error: unknown): never {
  throw error instanceof ConnectError ? error : new ConnectError(causeOf(error), Code.Unavailable);
}

export function invalid(message: string): ConnectError {
  return new ConnectError(message, Code.InvalidArgument);
}

/** The request makes sense, but not as things stand. */
export function notNow(message: string): ConnectError {
  return new ConnectError(message, Code.FailedPrecondition);
}

export function notFound(message: string): ConnectError {
  return new ConnectError(message, Code.NotFound);
}
