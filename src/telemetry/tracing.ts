import type { Logger } from "pino";
import { causeOf } from "../base/outage.js";
import { PROTOCOLS, type Tracer } from "./tracer.js";

/** Undefined unless the standard variables ask for traces, and then nothing of OpenTelemetry has been loaded. */
export async function openTracer(log: Logger, environment = process.env): Promise<Tracer | undefined> {
  const read = (name: string): string | undefined => environment[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const otlp = (name: string): string | undefined =>
    read(`EXPORTER_OTLP_TRACES_${name}`) ?? read(`EXPORTER_OTLP_${name}`);
  const exporter = read("TRACES_EXPORTER") ?? (otlp("ENDPOINT") === undefined ? "none" : "otlp");
  if (exporter === "none" || read("SDK_DISABLED") === "true") return undefined;

  const wanted = otlp("PROTOCOL") ?? "http/protobuf";
  const protocol = PROTOCOLS.find((each) => each === wanted);
  // A platform may set these for every pod, so a mistake in them must not keep a limiter from starting.
  try {
    if (exporter !== "otlp") throw new Error(`OTEL_TRACES_EXPORTER must be otlp or none, not ${exporter}`);
    if (protocol === undefined) throw new Error(`the OTLP protocol must be ${PROTOCOLS.join(" or ")}, not ${wanted}`);
    return (await import("./otlp-tracer.js")).otlpTracer(protocol, log);
  } catch (error) {
    log.error({ event: "tracing_off" }, `no traces are sent: ${causeOf(error)}`);
    return undefined;
  }
}
