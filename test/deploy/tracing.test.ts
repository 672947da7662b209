import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { CHECK } from "../harness/grpc.js";
import { send } from "../harness/http.js";
import { ROOT } from "../harness/limiter.js";
import { listening, startEnvoy } from "./envoy-alone.js";

test("with tracing.yaml, Check joins Envoy's trace, and the spans hold no secret", async () => {
  let [spans, traceparent, requestId] = ["", "", ""];
  // The collector and OBP in one.
  const http = await listening(
    createServer(async (request, response) => {
      const body = await buffer(request);
      if (request.url === "/v1/traces") spans += body.toString("latin1");
      requestId ||= request.headers["x-request-id"];
      response.writeHead(request.url.startsWith("/v3/") ? 404 : 200).end();
    }),
  );
  const grpc = await listening(
    createHttp2Server(({ url, headers }, response) => {
      if (url === CHECK) traceparent = headers.traceparent;
      response.writeHead(503).end();
    }),
  );
  const { connection_manager, cluster } = parse(
    readFileSync(`${ROOT}envoy/tracing.yaml`, "utf8")
      .replace("address: otel-collector, port_value: 4318", `address: 127.0.0.1, port_value: ${http.port}`)
      .replace("numerator: 1,", "numerator: 100,"),
  );
  const envoy = await startEnvoy(http, { limiters: [{ grpc, management: http }] }, (config) => {
    Object.assign(config.static_resources.listeners[0].filter_chains[0].filters[0].typed_config, connection_manager);
    config.static_resources.clusters.push(cluster);
    config.layered_runtime.layers[0].static_layer["tracing.opentelemetry.min_flush_spans"] = 1;
  });

  const headers = { "X-Request-ID": "7d444840-9dc0-41d1-b245-5ffdce74fad2", DirectLogin: "token=SECRET" };
  await send(envoy.port, "/berlin-group/v1.3/consents/xSECRET/status?token=SECRET", { headers });
  await expect.poll(() => spans).toContain("/berlin-group/v1.3/consents/x/status");
  const [, trace, parent] = /^00-(\w{32})-(\w{16})-01$/.exec(traceparent);
  for (const id of [trace, parent]) expect(spans).toContain(Buffer.from(id, "hex").toString("latin1"));
  expect(spans).not.toContain("SECRET");
  expect(requestId).toBe(headers["X-Request-ID"]);
});
