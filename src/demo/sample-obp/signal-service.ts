import { promisify } from "node:util";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Server, ServerCredentials, type ServerUnaryCall, type sendUnaryData, status } from "@grpc/grpc-js";
import { PublishRequestSchema, PublishResponseSchema, SignalChannelsService } from "../../gen/obp/signal/signal_pb.js";
import type { Authenticator } from "./authenticator.js";
import { requireUser } from "./exchange.js";

/** OBP's gRPC port, with Publish alone. */
export async function startSignalService(authenticator: Authenticator): Promise<{ server: Server; port: number }> {
  const publish = (call: ServerUnaryCall<Buffer, Buffer>, done: sendUnaryData<Buffer>): void => {
    try {
      const headers = call.metadata.get("authorization").map((value) => ["Authorization", String(value)] as const);
      requireUser(
        authenticator.callerOf({ method: "POST", url: call.getPath(), headers, body: "", clientAddress: "" }),
      );
      const { channelName } = fromBinary(PublishRequestSchema, call.request);
      done(null, Buffer.from(toBinary(PublishResponseSchema, create(PublishResponseSchema, { channelName }))));
    } catch (error) {
      done({ code: status.UNAUTHENTICATED, details: String(error) });
    }
  };
  const server = new Server();
  const asIs = (bytes: Buffer): Buffer => bytes;
  server.register(`/${SignalChannelsService.typeName}/Publish`, publish, asIs, asIs, "unary");
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure());
  return { server, port };
}
