import { AsyncLocalStorage } from "node:async_hooks";
import { defaultTextMapGetter, ROOT_CONTEXT, type Span, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { ExportResultCode, W3CTraceContextPropagator } from "@opentelemetry/core";
import { OTLPTraceExporter as GrpcExporter } from "@opentelemetry/exporter-trace-otlp-grpc";
import { OTLPTraceExporter as HttpExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { Logger } from "pino";
import { withDeadline } from "../base/deadline.js";
import { Outage } from "../base/outage.js";
import { PACKAGE } from "../base/package.js";
import { SECOND } from "../policy/periods.js";
import type { Protocol, Tracer } from "./tracer.js";

const NAME = "obp-limiter";
const RPC = { "rpc.system": "grpc", "rpc.service": "envoy.service.auth.v3.Authorization", "rpc.method": "Check" };
const CHECK = `${RPC["rpc.service"]}/Check`;
const CLOSE_WITHIN_MS = 3 * SECOND.ms;

/** The SDK reads the rest of the OTEL_* variables itself. */
export function otlpTracer(protocol: Protocol, log: Logger): Tracer {
  const exporter = protocol === "grpc" ? new GrpcExporter() : new HttpExporter();
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": NAME, "service.version": PACKAGE.version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(reporting(exporter, new Outage("Trace export", log)))],
  });
  const tracer = provider.getTracer(NAME, PACKAGE.version);
  const propagator = new W3CTraceContextPropagator();
  const currentCheck = new AsyncLocalStorage<Span>();

  const inChildSpan = (name: string, work: () => Promise<unknown>): Promise<unknown> => {
    const parent = currentCheck.getStore();
    // Work that a Check set off can outlive it.
    if (!parent?.isRecording()) return work();
    const result = work();
    const span = tracer.startSpan(name, { kind: SpanKind.CLIENT }, trace.setSpan(ROOT_CONTEXT, parent));
    result.then(
      () => span.end(),
      // Without the error, which may quote what was sent.
      () => span.setStatus({ code: SpanStatusCode.ERROR }).end(),
    );
    return result;
  };

  return {
    async check(metadata, work, describe) {
      const parent = propagator.extract(ROOT_CONTEXT, metadata, defaultTextMapGetter);
      const span = tracer.startSpan(CHECK, { kind: SpanKind.SERVER, attributes: RPC }, parent);
      if (!span.isRecording()) return work();
      try {
        const result = await currentCheck.run(span, work);
        span.setAttributes(describe(result));
        return result;
      } finally {
        span.end();
      }
    },

    timed: (target, methods) =>
      new Proxy(target, {
        get(_, key) {
          const value: unknown = Reflect.get(target, key);
          if (typeof value !== "function") return value;
          const name = methods[key as keyof typeof target];
          if (name === undefined) return value.bind(target);
          return (...parameters: unknown[]) => inChildSpan(name, () => value.apply(target, parameters));
        },
      }),

    close: () =>
      withDeadline(
        provider.shutdown().catch(() => undefined),
        CLOSE_WITHIN_MS,
        () => undefined,
      ),
  };
}

/** The SDK alone would drop spans in silence. */
function reporting(exporter: SpanExporter, outage: Outage): SpanExporter {
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        if (result.code === ExportResultCode.SUCCESS) outage.ended();
        else outage.began(result.error ?? "the receiver refused the spans");
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}
