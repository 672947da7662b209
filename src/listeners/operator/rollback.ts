import type { MessageInitShape } from "@bufbuild/protobuf";
import { forEachInSlices, mapInSlices } from "../../base/slices.js";
import { isObpProp } from "../../config/props-import.js";
import { needsRestart, SECRETS } from "../../config/schema.js";
import type { RollbackLossesSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import { activeLimits } from "../../policy/active-limits.js";
import type { ActiveConfig } from "../../replica/active-config.js";
import type { Overrides } from "../../replica/overrides.js";
import type { Penalties } from "../../replica/penalties.js";
import type { Records } from "../../replica/records.js";
import { isUsers, routeText } from "../../request/routes/route-table.js";
import type { StoredRecord } from "../../stores/records/stored-record.js";
import { overrideMessage, penaltyMessage, recordMessage } from "./messages.js";

const MAX_RECORDS_SHOWN = 1000;

export async function rollbackLosses(
  stored: Records,
  overrides: Overrides,
  penalties: Penalties,
  config: ActiveConfig,
): Promise<MessageInitShape<typeof RollbackLossesSchema>> {
  const now = Date.now();
  const records: StoredRecord[] = [];
  await forEachInSlices(stored.all(), (record) => {
    const stillToEnd =
      record.source === "local" &&
      Number.isFinite(activeLimits({ records: [record], overrides: [] }, now, config.rules.consumer).until);
    if (stillToEnd) records.push(record);
  });
  const isOursAlone = (name: string): boolean =>
    !isObpProp(name) && !needsRestart(name) && !SECRETS.includes(name) && name !== "mode" && name !== "routes_file";
  return {
    recordCount: records.length,
    records: records.slice(0, MAX_RECORDS_SHOWN).map(recordMessage),
    overrides: await mapInSlices(overrides.list(), (override) => overrideMessage(override)),
    penalties: await mapInSlices(
      (await penalties.list()).filter(({ inObp }) => !inObp),
      penaltyMessage,
    ),
    routes: config.current.routes.filter(isUsers).map((route) => `${routeText(route)} (${route.source})`),
    settings: [...config.current.given.keys()].filter(isOursAlone),
  };
}
