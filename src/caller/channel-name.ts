import { fromBinary } from "@bufbuild/protobuf";
import { unframe } from "../envoy/grpc-frame.js";
import { PublishRequestSchema } from "../gen/obp/signal/signal_pb.js";

/** OBP's rule. Other names make no channel, so they get no mark. */
const CHANNEL_NAME = /^[\w.-]{1,128}$/;

/** From the path over REST, and from the body over gRPC. */
export function channelName(inPath: string | undefined, body: Uint8Array | undefined): string | undefined {
  const name = inPath ?? (body && publishedTo(body));
  return name !== undefined && CHANNEL_NAME.test(name) ? name : undefined;
}

function publishedTo(body: Uint8Array): string | undefined {
  // The whole message is needed: a second name further on would override the first.
  const message = unframe(body);
  try {
    return message && fromBinary(PublishRequestSchema, message, { readUnknownFields: false }).channelName;
  } catch {
    return undefined;
  }
}
