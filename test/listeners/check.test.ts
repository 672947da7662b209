import { once } from "node:events";
import { connect, constants } from "node:http2";
import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { compressionAlgorithms, status } from "@grpc/grpc-js";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { frame } from "../../src/base/grpc-frame.js";
import { CheckRequestSchema, CheckResponseSchema } from "../../src/gen/envoy/service/auth/v3/check_pb.js";
import {
  HealthCheckRequestSchema,
  HealthCheckResponseSchema,
  ServingStatus,
} from "../../src/gen/grpc/health/v1/health_pb.js";
import { CHECK, grpcClient } from "../harness/grpc.js";
import { atOnce } from "../harness/http.js";
import { Limiter } from "../harness/limiter.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { forThisTest, startStack, useStack } from "../harness/use-stack.js";

const anonymous = (address) => ({
  source: { address: { socketAddress: { address } } },
  request: { http: { method: "GET", path: BANKS } },
});

function http2Session(stack) {
  const session = connect(`http://${stack.limiter.listening.grpc}`);
  onTestFinished(() => session.destroy());
  return session;
}

describe("the gRPC listener", () => {
  const stack = useStack();
  const client = (options) => grpcClient(stack.limiter.listening.grpc, options);

  test("answers grpc.health.v1", async () => {
    const health = async (service) => {
      const request = toBinary(HealthCheckRequestSchema, create(HealthCheckRequestSchema, { service }));
      return fromBinary(HealthCheckResponseSchema, await client().unary("/grpc.health.v1.Health/Check", request))
        .status;
    };
    expect(await health("")).toBe(ServingStatus.SERVING);
    await expect(health("other")).rejects.toMatchObject({ code: status.NOT_FOUND });
    await expect(client().unary("/no.Such/Method", Buffer.alloc(0))).rejects.toMatchObject({
      code: status.UNIMPLEMENTED,
    });
  });

  test("gives plain gRPC, compressed gRPC and JSON the same Check", async () => {
    const attributes = anonymous("192.0.2.1");
    const remaining = ({ okResponse }) => okResponse.responseHeadersToAdd[1].header.value;
    expect(remaining(await client().check(attributes))).toBe("999");
    const gzip = { "grpc.default_compression_algorithm": compressionAlgorithms.gzip };
    expect(remaining(await client(gzip).check(attributes))).toBe("998");

    const stream = http2Session(stack).request({
      ":method": "POST",
      ":path": CHECK,
      "content-type": "application/json",
    });
    expect(remaining(JSON.parse((await stream.end(JSON.stringify({ attributes })).toArray()).join("")))).toBe("997");
  });

  test("decides any request, however odd", async () => {
    const odd = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.constantFrom("", ",", "%", "%ff", "a.b.c", "::", "GatewayLogin"),
    );
    const names = [
      "authorization",
      "directlogin",
      "dauth",
      "siwe",
      "consent-jwt",
      "consent-id",
      "psd2-cert",
      "signature",
    ];
    const name = fc.constantFrom(
      ...names,
      "tpp-signature-certificate",
      "x-forwarded-for",
      "content-type",
      "constructor",
    );
    const paths = [
      "/my/logins/direct",
      "/my/logins/siwe",
      "/obp/v6.0.0/users/verify-credentials",
      "/berlin-group/v1.3/x",
    ];
    const publish = "/code.obp.grpc.signal.g1.SignalChannelsService/Publish";
    const http = fc.record({
      method: fc.constantFrom("POST", "GET", "CONNECT", ""),
      path: fc.oneof(
        odd,
        fc.constantFrom(...paths, publish),
        odd.map((text) => `/obp/v6.0.0/signal-channels/${text}/messages`),
      ),
      // Envoy lets no control character into a header.
      headers: fc.dictionary(
        name,
        odd.map((text) => text.replace(/\p{Cc}/gu, "!")),
      ),
      rawBody: fc.uint8Array(),
    });
    const source = fc.record({
      address: fc.record({ socketAddress: fc.record({ address: fc.oneof(odd, fc.ipV6()) }) }),
    });
    const { check } = client();
    await fc.assert(
      fc.asyncProperty(
        fc.record({ source, request: fc.record({ http }) }, { requiredKeys: [] }),
        async (attributes) => {
          expect((await check(attributes)).status.code).toBeOneOf([status.OK, status.RESOURCE_EXHAUSTED]);
        },
      ),
      { seed: 1, numRuns: 400 },
    );
  });

  test("decides a request with bytes that are not UTF-8, or with huge headers", async () => {
    const attributes = anonymous("192.0.2.2");
    attributes.request.http.headers = { cookie: "x".repeat(1_000_000), "x-odd": "@@" };
    const bytes = Buffer.from(toBinary(CheckRequestSchema, create(CheckRequestSchema, { attributes })));
    bytes.write("\xff\xfe", bytes.indexOf("@@"), "latin1");
    const { okResponse } = fromBinary(CheckResponseSchema, await client().unary(CHECK, bytes));
    expect(okResponse.responseHeadersToAdd).toHaveLength(3);
  });

  test("refuses a path that would take long to read, but not a long query", async () => {
    expect((await stack.call("/%".repeat(20_000))).json).toEqual({
      code: 414,
      message: "The path may be 4096 bytes and 64 segments at most.",
    });
    expect((await stack.call(`${BANKS}?${"x".repeat(20_000)}`)).status).toBe(200);
  });

  test("carries on when Checks are reset, before or after their message", async () => {
    const session = http2Session(stack);
    const message = frame(
      toBinary(CheckRequestSchema, create(CheckRequestSchema, { attributes: anonymous("192.0.2.3") })),
    );
    await atOnce(200, async (at) => {
      const stream = session.request({ ":method": "POST", ":path": CHECK, "content-type": "application/grpc" });
      const reset = () => stream.destroy(at % 4 < 2 ? new Error("reset") : undefined);
      if (at % 2) stream.write(message.subarray(0, 9), reset);
      else stream.end(message, () => stream.close(constants.NGHTTP2_INTERNAL_ERROR));
      await once(stream.resume(), "close").catch(() => undefined);
    });
    expect((await stack.call(BANKS, { from: newAddress() })).remaining).toBe(999);
  });
});

test("bytes that are no Check at all get an answer, not a gRPC error, and are counted as failing open", async () => {
  const stack = await startStack();
  const { unary } = grpcClient(stack.limiter.listening.grpc);
  for (const bytes of [Buffer.from([0x0a, 0x7f]), Buffer.from("plain text"), Buffer.alloc(17 * 1024 * 1024)]) {
    expect(fromBinary(CheckResponseSchema, await unary(CHECK, bytes)).status).toBeUndefined();
  }
  expect(await stack.metric('fail_opens_total{cause="error"}')).toBe(3);
  expect(stack.events("check_failed")).toHaveLength(1);
});

test("Envoy's encode_raw_headers is understood too", async () => {
  const stack = await startStack({
    settings: { rate_limiting_per_day: 7 },
    editEnvoy(config) {
      config.static_resources.listeners[0].filter_chains[0].filters[0].typed_config.http_filters[1].typed_config.encode_raw_headers = true;
    },
  });
  const headers = [
    ["DirectLogin", "token=junk"],
    ["DirectLogin", `token=${stack.consumer().token}`],
  ];
  expect(await stack.call(BANKS, { headers })).toMatchObject({ status: 200, limit: 7 });
  expect(await stack.failOpens()).toEqual({ ours: 0, envoys: 0 });
});

test("it listens on a Unix socket, also one that a killed limiter left behind", async () => {
  const stack = await startStack();
  const socket = join(stack.folder, "check.sock");
  const start = () =>
    forThisTest(new Limiter()).start(stack.configFile, { env: { LIMITER_GRPC_LISTEN: `unix:${socket}` } });
  await (await start()).stop("SIGKILL");
  await start();
  expect(
    (await grpcClient(`unix:${socket}`).check(anonymous("192.0.2.4"))).okResponse.responseHeadersToAdd,
  ).toHaveLength(3);
  await expect(start()).rejects.toThrow(/grpc.listen: cannot listen on unix:.*EADDRINUSE/);
});
