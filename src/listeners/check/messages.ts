// Between Check's messages and the limiter's own values.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { canonicalAddress } from "../../base/address.js";
import type { HeaderValueOptionSchema, RawHeader } from "../../gen/envoy/service/auth/v3/check_pb.js";
import { HeaderAppendAction } from "../../gen/envoy/service/auth/v3/check_pb.js";
import type { Decision } from "../../replica/decision.js";
import { PASS } from "../../replica/decision.js";
import type { Header } from "../../replica/limit-headers.js";
import type { HttpRequest } from "../../request/http-request.js";
import type { CheckRequest, CheckResponse } from "./codec.js";

const OK = { code: 0 };
const RESOURCE_EXHAUSTED = { code: Code.ResourceExhausted };

/** Any part may be missing. The result shares no bytes with the message. */
export function httpRequestOf({ attributes }: CheckRequest): HttpRequest {
  const http = attributes?.request?.http;
  const source = attributes?.source;
  let body: Uint8Array | undefined;
  if (http?.rawBody.length) body = Buffer.from(http.rawBody);
  else if (http?.body) body = Buffer.from(http.body);
  return {
    method: http?.method ?? "",
    path: http?.path ?? "",
    headers: http?.headerMap ? joined(http.headerMap.headers) : (http?.headers ?? {}),
    body,
    peer: canonicalAddress(source?.address?.socketAddress?.address ?? ""),
    peerCertificate: source?.certificate ?? "",
  };
}

/** Raw headers, in the form that Envoy sends by default. */
function joined(raw: readonly RawHeader[]): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  for (const { key, rawValue } of raw) {
    const value = Buffer.from(rawValue).toString();
    headers[key] = key in headers ? `${headers[key]},${value}` : value;
  }
  return headers;
}

export function checkResponse(decision: Decision): CheckResponse {
  // Envoy allows on an empty answer, and changes nothing.
  if (decision === PASS) return {};
  const { denial, edits, logFields } = decision;
  const headers = decision.headers.map(overwrite);
  const dynamicMetadata = { fields: logFields.map(([key, stringValue]) => ({ key, value: { stringValue } })) };
  if (denial !== undefined) {
    const deniedResponse = { status: { code: denial.status }, headers, body: denial.body };
    return { status: RESOURCE_EXHAUSTED, deniedResponse, dynamicMetadata };
  }
  const okResponse = edits
    ? { headers: edits.set.map(overwrite), headersToRemove: [...edits.remove], responseHeadersToAdd: headers }
    : { responseHeadersToAdd: headers };
  return { status: OK, okResponse, dynamicMetadata };
}

/** Envoy's versions differ on which of the two fields they read. With neither, the client would see OBP's header too. */
function overwrite([key, value]: Header): MessageInitShape<typeof HeaderValueOptionSchema> {
  return {
    header: { key, value },
    append: false,
    appendAction: HeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
  };
}
