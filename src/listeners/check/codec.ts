// Check's messages as bytes. protobuf.js compiles a codec for each, which costs half of what Connect's own does.

import type { MessageInitShape } from "@bufbuild/protobuf";
import protobuf from "protobufjs";
import { unframe } from "../../base/grpc-frame.js";
import { packageFile } from "../../base/package.js";
import type { CheckRequest, CheckResponseSchema } from "../../gen/envoy/service/auth/v3/check_pb.js";

export type { CheckRequest };
export type CheckResponse = MessageInitShape<typeof CheckResponseSchema>;

const types = protobuf.loadSync(packageFile("proto/envoy/service/auth/v3/check.proto"));
const requests = types.lookupType("CheckRequest");
const responses = types.lookupType("CheckResponse");
/** One for all answers, so that its buffer is allocated once. */
const writer = protobuf.Writer.create();
/** Large Checks are joined here, since collecting a new buffer for each would double their cost. */
const shared = Buffer.allocUnsafeSlow(256 * 1024);

/** Undefined unless the chunks are one gRPC message. Its fields of bytes may be overwritten by the next call. */
export function decodeRequest(chunks: readonly Buffer[]): CheckRequest | undefined {
  const message = unframe(chunks.length === 1 ? (chunks[0] as Buffer) : join(chunks));
  return message && (requests.decode(message) as unknown as CheckRequest);
}

function join(chunks: readonly Buffer[]): Buffer {
  const bytes = chunks.reduce((sum, { length }) => sum + length, 0);
  const joined = bytes <= shared.length ? shared.subarray(0, bytes) : Buffer.allocUnsafe(bytes);
  chunks.reduce((at, chunk) => at + chunk.copy(joined, at), 0);
  return joined;
}

/** The bytes are overwritten by the next call. */
export function encodeResponse(response: CheckResponse): Uint8Array {
  return responses.encode(response, writer.reset()).finish(true);
}
