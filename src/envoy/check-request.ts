import { canonicalAddress } from "../caller/address.js";
import type { HttpRequest } from "../caller/http-request.js";
import type { CheckRequest, RawHeader } from "../gen/envoy/service/auth/v3/check_pb.js";

/** Any part may be missing. */
export function httpRequestOf({ attributes }: CheckRequest): HttpRequest {
  const http = attributes?.request?.http;
  const source = attributes?.source;
  let body: Uint8Array | undefined;
  if (http?.rawBody.length) body = http.rawBody;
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
