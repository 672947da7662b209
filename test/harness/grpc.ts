import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { onTestFinished } from "vitest";
import { CheckRequestSchema, CheckResponseSchema } from "../../src/gen/envoy/service/auth/v3/check_pb.js";

export const CHECK = "/envoy.service.auth.v3.Authorization/Check";

const asIs = (bytes) => Buffer.from(bytes);

/** A real gRPC client, for the current test. */
export function grpcClient(target, options = {}) {
  const client = new Client(target, credentials.createInsecure(), { "grpc.enable_http_proxy": 0, ...options });
  onTestFinished(() => client.close());
  const metadataOf = (headers) => Metadata.fromHttp2Headers(headers);
  const unary = (path, bytes, headers = {}) =>
    new Promise((resolve, reject) => {
      client.makeUnaryRequest(path, asIs, asIs, bytes, metadataOf(headers), (error, answer) =>
        error ? reject(error) : resolve(answer),
      );
    });
  return {
    unary,
    stream: (path) => client.makeBidiStreamRequest(path, asIs, asIs),
    check: async (attributes) =>
      fromBinary(
        CheckResponseSchema,
        await unary(CHECK, toBinary(CheckRequestSchema, create(CheckRequestSchema, { attributes }))),
      ),
  };
}
