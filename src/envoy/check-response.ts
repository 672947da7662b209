// Messages are written out as literals, since `create` would cost as much as encoding them.
import { Code } from "@connectrpc/connect";
import { type HeaderEdits, type HttpRequest, isGrpc } from "../caller/http-request.js";
import {
  type CheckResponse,
  HeaderAppendAction,
  type HeaderValueOption,
  type Status,
} from "../gen/envoy/service/auth/v3/check_pb.js";
import type { Allowed, Refused } from "../policy/verdict.js";
import type { Header } from "./limit-headers.js";
import { refusalBody } from "./refusal-body.js";

/** Envoy allows on an empty answer, and changes nothing. */
export const PASS: CheckResponse = { $typeName: "envoy.service.auth.v3.CheckResponse" };

const OK = status(0);
const RESOURCE_EXHAUSTED = status(Code.ResourceExhausted);

export function allowance(
  { limiter }: Allowed,
  headers: readonly Header[],
  edits: HeaderEdits | undefined,
): CheckResponse {
  const unbelieved = (limiter === "anonymous" && edits?.removeIfAnonymous) || [];
  return {
    $typeName: "envoy.service.auth.v3.CheckResponse",
    status: OK,
    okResponse: {
      $typeName: "envoy.service.auth.v3.OkHttpResponse",
      headers: edits ? Array.from(edits.set, overwrite) : [],
      headersToRemove: edits ? [...edits.remove].concat(unbelieved) : [],
      responseHeadersToAdd: headers.map(overwrite),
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
  const kind: Header = grpc ? ["grpc-status", `${code}`] : ["content-type", "application/json"];
  return {
    $typeName: "envoy.service.auth.v3.CheckResponse",
    status: RESOURCE_EXHAUSTED,
    deniedResponse: {
      $typeName: "envoy.service.auth.v3.DeniedHttpResponse",
      status: status(answer.status),
      headers: [kind, ...headers].map(overwrite),
      body: answer.body,
    },
  };
}

/** Envoy's versions differ on which of the two fields they read. With neither, the client would see OBP's header too. */
function overwrite([key, value]: Header): HeaderValueOption {
  return {
    $typeName: "envoy.service.auth.v3.HeaderValueOption",
    header: { $typeName: "envoy.service.auth.v3.HeaderValue", key, value },
    append: false,
    appendAction: HeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
  };
}

function status(code: number): Status {
  return { $typeName: "envoy.service.auth.v3.Status", code };
}
