import type { MessageInitShape } from "@bufbuild/protobuf";
import { iso } from "../../base/instant.js";
import { PACKAGE } from "../../base/package.js";
import type { PartSchema, StatusSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import type { ActiveConfig } from "../../replica/active-config.js";
import type { Health, PartState } from "../../replica/health.js";
import type { Penalties } from "../../replica/penalties.js";
import type { Metrics } from "../../telemetry/metrics.js";

export function statusOf(
  health: Health,
  config: ActiveConfig,
  metrics: Metrics,
  penalties: Penalties,
): MessageInitShape<typeof StatusSchema> {
  const { mirroredAt, count } = health.recordsState();
  return {
    version: PACKAGE.version,
    mode: config.settings.mode,
    settingsVersion: config.version(),
    obpGeneration: health.connections.generation.current?.name,
    waitingFor: health.waitingFor(),
    parts: Object.entries(health.parts()).map(([name, outage]) => part(name, outage)),
    lastMirror: mirroredAt === undefined ? undefined : iso(mirroredAt),
    records: count,
    penalties: penalties.count(),
    failOpens: metrics.failOpens,
    startedAt: iso(health.startedAt),
  };
}

function part(name: string, outage: PartState): MessageInitShape<typeof PartSchema> {
  if (typeof outage === "string") return { name, state: outage };
  return { name, state: outage.error ? "failing" : "ok", cause: outage.error?.message };
}
