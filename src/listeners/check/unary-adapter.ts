// Envoy's own call, unary and uncompressed, without Connect's adapter, which costs eight times the CPU.

import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { frame } from "../../base/grpc-frame.js";
import type { Decider } from "../../replica/decider.js";
import type { Decision } from "../../replica/decision.js";
import type { Backlog } from "./backlog.js";
import { decodeRequest, encodeResponse } from "./codec.js";
import { checkResponse, httpRequestOf } from "./messages.js";

/** Twice the most that Envoy can be set to accept in headers. */
export const MAX_CHECK_BYTES = 16 * 1024 * 1024;

export const CHECK_PATH = "/envoy.service.auth.v3.Authorization/Check";
const RESPONSE_HEADERS = { ":status": 200, "content-type": "application/grpc" };
const RESPONSE_OPTIONS = { waitForTrailers: true, sendDate: false };
const TRAILERS = { "grpc-status": "0" };

export function isPlainCheck(headers: IncomingHttpHeaders): boolean {
  return (
    headers[":path"] === CHECK_PATH &&
    (headers["content-type"] === "application/grpc" || headers["content-type"] === "application/grpc+proto") &&
    (headers["grpc-encoding"] ?? "identity") === "identity"
  );
}

export function answerPlainCheck(
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  decider: Decider,
  backlog: Backlog,
): void {
  backlog.onOpened();
  // Under a burst, a request arrives in several chunks.
  const chunks: Buffer[] = [];
  let bytes = 0;
  stream.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MAX_CHECK_BYTES) chunks.push(chunk);
  });
  const start = (): void => {
    // Envoy resets the stream when it gives up or its client leaves. That call is not counted.
    if (stream.closed) return;
    try {
      const request = decodeRequest(chunks);
      // A dead stream lives until the next full collection, and would keep the request alive with it.
      chunks.length = 0;
      if (request === undefined)
        throw new Error(`a Check was not one gRPC message of at most ${MAX_CHECK_BYTES} bytes`);
      void decider.decide(httpRequestOf(request), headers).then((decision) => respond(stream, decision));
    } catch (error) {
      respond(stream, decider.failOpen(error));
    }
  };
  stream.on("end", () => backlog.admit(start));
}

function respond(stream: ServerHttp2Stream, decision: Decision): void {
  if (stream.closed || stream.destroyed) return;
  stream.respond(RESPONSE_HEADERS, RESPONSE_OPTIONS);
  stream.on("wantTrailers", sendTrailers);
  stream.end(frame(encodeResponse(checkResponse(decision))));
}

function sendTrailers(this: ServerHttp2Stream): void {
  this.sendTrailers(TRAILERS);
}
