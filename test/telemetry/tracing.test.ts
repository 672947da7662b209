import { readFileSync } from "node:fs";
import protobuf from "protobufjs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT } from "../harness/limiter.js";
import { Receiver } from "../harness/usage.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

/** As much of OTLP's export request as is looked at. */
const Export = protobuf
  .parse(`syntax = "proto3";
    message Export { repeated Resource resources = 1; }
    message Resource { repeated Scope scopes = 2; }
    message Scope { repeated Span spans = 2; }
    message Span { bytes trace = 1; bytes id = 2; bytes parent = 4; string name = 5; repeated Pair attributes = 9; }
    message Pair { string key = 1; Value value = 2; }
    message Value { string text = 1; }`)
  .root.lookupType("Export");

const spansIn = ({ received }) =>
  received
    .flatMap(({ body }) => Export.toObject(Export.decode(body), { bytes: String, defaults: true }).resources)
    .flatMap(({ scopes }) => scopes.flatMap(({ spans }) => spans))
    .map((span) => ({ ...span, ...Object.fromEntries(span.attributes.map(({ key, value }) => [key, value.text])) }));

test("Check's span joins Envoy's trace, with the verdict, Redis and the look-up, and no credential", async () => {
  const receiver = forThisTest(await new Receiver().start());
  const { connection_manager, cluster } = parse(
    readFileSync(`${ROOT}envoy/tracing.yaml`, "utf8")
      .replace("address: otel-collector, port_value: 4318", `address: 127.0.0.1, port_value: ${receiver.port}`)
      .replace("numerator: 1,", "numerator: 100,"),
  );
  const stack = await startStack({
    settings: { rate_limiting_per_hour: 1 },
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url, OTEL_BSP_SCHEDULE_DELAY: "50" },
    editEnvoy({ static_resources: { listeners, clusters }, layered_runtime }) {
      Object.assign(listeners[0].filter_chains[0].filters[0].typed_config, connection_manager);
      clusters.push(cluster);
      layered_runtime.layers[0].static_layer["tracing.opentelemetry.min_flush_spans"] = 1;
    },
  });
  const { id, token, headers, call } = stack.consumer();
  await call();
  // A client cannot keep its calls out of the traces.
  await call({ headers: { ...headers, traceparent: `00-${"1".repeat(32)}-${"2".repeat(16)}-00` } });

  const checks = () => spansIn(receiver).filter((span) => span["obp_limiter.consumer"] === id);
  await expect
    .poll(checks)
    .toMatchObject([
      { "obp_limiter.verdict": "allowed" },
      { "obp_limiter.verdict": "refused", "obp_limiter.limiter": "consumer", "obp_limiter.period": "hour" },
    ]);
  const [first] = checks();
  await expect.poll(() => spansIn(receiver).find((span) => span.id === first.parent)?.trace).toBe(first.trace);
  const children = spansIn(receiver).filter(({ parent }) => parent === first.id);
  expect(children.map(({ name }) => name)).toEqual(expect.arrayContaining(["Identity look-up", "Redis count"]));
  expect(Buffer.concat(receiver.received.map(({ body }) => body)).includes(token)).toBe(false);
  expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
});
