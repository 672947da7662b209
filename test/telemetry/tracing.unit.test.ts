import { createRequire } from "node:module";
import { pino } from "pino";
import { expect, test } from "vitest";
import { openTracer } from "../../src/telemetry/tracing.js";

const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" };

test.each([
  [{}, ""],
  [{ OTEL_SERVICE_NAME: "limiter", OTEL_EXPORTER_OTLP_ENDPOINT: " " }, ""],
  [{ ...ENDPOINT, OTEL_SDK_DISABLED: "TRUE" }, ""],
  [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "none" }, ""],
  [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "zipkin" }, "must be otlp or none"],
  [{ ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" }, "must be http/protobuf or grpc"],
])("with %j, tracing is off and nothing of it is loaded", async (environment, complaint) => {
  const logged = [];
  expect(await openTracer(pino({}, { write: (line) => logged.push(line) }), environment)).toBeUndefined();
  expect(logged).toEqual(complaint ? [expect.stringContaining(complaint)] : []);
  expect(Object.keys(createRequire(import.meta.url).cache).join()).not.toContain("@opentelemetry/sdk");
});
