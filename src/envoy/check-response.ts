import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { type HeaderEdits, type HttpRequest, isGrpc } from "../caller/http-request.js";
import { HeaderAppendAction, type HeaderValueOptionSchema } from "../gen/envoy/service/auth/v3/check_pb.js";
import type { Allowed, Refused } from "../policy/verdict.js";
import type { CheckResponse } from "./check-codec.js";
import type { Header } from "./limit-headers.js";
import { refusalBody } from "./refusal-body.js";

/** Envoy allows on an empty answer, and changes nothing. */
export const PASS: CheckResponse = {};

const JSON_TYPE: Header = ["content-type", "application/json"];
const OK = { code: 0 };
const RESOURCE_EXHAUSTED = { code: Code.ResourceExhausted };

export function allowance(
  { limiter }: Allowed,
  headers: readonly Header[],
  edits: HeaderEdits | undefined,
): CheckResponse {
  const responseHeadersToAdd = headers.map(overwrite);
  if (edits === undefined) return { status: OK, okResponse: { responseHeadersToAdd } };
  const unbelieved = (limiter === "anonymous" && edits.removeIfAnonymous) || [];
  return {
    status: OK,
    okResponse: {
      headers: edits.set.map(overwrite),
      headersToRemove: edits.remove.concat(unbelieved),
      responseHeadersToAdd,
    },
  };
}

export function denial(refusal: Refused, headers: readonly Header[], request: HttpRequest): CheckResponse {
  const grpc = isGrpc(request);
  // Envoy puts the body into grpc-message, and would map a 429 to UNAVAILABLE, which clients retry.
  const answer = refusal.obpAnswer ?? {
    status: 429,
    body: grpc ? refusal.message : refusalBody(refusal, request.path),
  };
  const code = refusal.obpAnswer ? Code.Unauthenticated : Code.ResourceExhausted;
  const kind: Header = grpc ? ["grpc-status", `${code}`] : JSON_TYPE;
  return denied(answer.status, [kind, ...headers], answer.body);
}

export function oversized(status: 414 | 431, what: string, maxBytes: number): CheckResponse {
  return denied(
    status,
    [JSON_TYPE],
    JSON.stringify({ code: status, message: `The ${what} may be ${maxBytes} bytes at most.` }),
  );
}

function denied(status: number, headers: readonly Header[], body: string): CheckResponse {
  const deniedResponse = { status: { code: status }, headers: headers.map(overwrite), body };
  return { status: RESOURCE_EXHAUSTED, deniedResponse };
}

/** Envoy's versions differ on which of the two fields they read. With neither, the client would see OBP's header too. */
function overwrite([key, value]: Header): MessageInitShape<typeof HeaderValueOptionSchema> {
  return {
    header: { key, value },
    append: false,
    appendAction: HeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
  };
}
