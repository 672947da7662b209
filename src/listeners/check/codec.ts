// Check's messages as bytes. protobuf.js compiles a codec for each, which costs half of what Connect's own does.

import type { MessageInitShape } from "@bufbuild/protobuf";
import protobuf from "protobufjs";
import { packageFile } from "../../base/package.js";
import type { CheckRequest, CheckResponseSchema } from "../../gen/envoy/service/auth/v3/check_pb.js";

export type { CheckRequest };
export type CheckResponse = MessageInitShape<typeof CheckResponseSchema>;

const types = protobuf.loadSync(packageFile("proto/envoy/service/auth/v3/check.proto"));
const requests = types.lookupType("CheckRequest");
const responses = types.lookupType("CheckResponse");
/** One for all answers, so that its buffer is allocated once. */
const writer = protobuf.Writer.create();

export function decodeRequest(bytes: Uint8Array): CheckRequest {
  return requests.decode(bytes) as unknown as CheckRequest;
}

/** The bytes are overwritten by the next call. */
export function encodeResponse(response: CheckResponse): Uint8Array {
  return responses.encode(response, writer.reset()).finish(true);
}
