import { hash } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { needsRestart, SECRETS } from "../config/schema.js";
import type { PartSchema, StatusSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Outage } from "../operator/outage.js";
import { routeText } from "../routes/route-table.js";
import { PACKAGE } from "../service/package.js";
import type { Replica } from "../service/replica.js";
import { iso } from "./messages.js";

export function statusOf(replica: Replica): MessageInitShape<typeof StatusSchema> {
  const { config, stores, records } = replica;
  const { mirroredAt, view } = records.store;
  return {
    version: PACKAGE.version,
    mode: config.settings.mode,
    settingsVersion: settingsVersion(replica),
    waitingFor: replica.waitingFor(),
    parts: Object.entries(replica.parts()).map(([name, outage]) => part(name, outage)),
    lastMirror: mirroredAt === undefined ? undefined : iso(mirroredAt),
    records: view.stored.size,
    penalties: stores.penalties.list().length,
    failOpens: replica.metrics.failOpens,
    startedAt: iso(replica.startedAt),
  };
}

function part(name: string, outage: Outage | "embedded" | "off"): MessageInitShape<typeof PartSchema> {
  if (typeof outage === "string") return { name, state: outage };
  return { name, state: outage.error ? "failing" : "ok", cause: outage.error?.message };
}

/** Of what the settings mean, not of how they are written. */
function settingsVersion({ config: { settings, scopes, routes } }: Replica): string {
  const rules = Object.entries(settings).filter(([name]) => !needsRestart(name) && !SECRETS.includes(name));
  const text = JSON.stringify([rules, [...scopes], routes.map(routeText)], (_, value) =>
    typeof value === "bigint" ? `${value}` : value,
  );
  return hash("sha256", text).slice(0, 12);
}
