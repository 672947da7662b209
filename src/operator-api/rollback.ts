import type { MessageInitShape } from "@bufbuild/protobuf";
import { isObpProp } from "../config/props-import.js";
import { needsRestart, SECRETS } from "../config/schema.js";
import type { RollbackLossesSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { activeLimits } from "../policy/active-limits.js";
import type { StoredRecord } from "../records/stored-record.js";
import { isUsers, routeText } from "../routes/route-table.js";
import { loadedView } from "../service/consumer-reports.js";
import type { Replica } from "../service/replica.js";
import { forEachInTurns, mapInTurns } from "../timing/in-turns.js";
import { penaltyMessage, recordMessage } from "./messages.js";

const MAX_RECORDS_SHOWN = 1000;

export async function rollbackLosses(replica: Replica): Promise<MessageInitShape<typeof RollbackLossesSchema>> {
  const { config, policy, stores } = replica;
  const now = Date.now();
  const records: StoredRecord[] = [];
  await forEachInTurns(loadedView(replica), (record) => {
    const stillToEnd =
      record.source === "local" && Number.isFinite(activeLimits([record], now, policy.rules.consumer).until);
    if (stillToEnd) records.push(record);
  });
  await stores.penalties.refresh();
  const isOursAlone = (name: string): boolean =>
    !isObpProp(name) && !needsRestart(name) && !SECRETS.includes(name) && name !== "mode" && name !== "routes_file";
  return {
    recordCount: records.length,
    records: records.slice(0, MAX_RECORDS_SHOWN).map(recordMessage),
    penalties: await mapInTurns(
      stores.penalties.list().filter(({ inObp }) => !inObp),
      penaltyMessage,
    ),
    routes: config.routes.filter(isUsers).map((route) => `${routeText(route)} (${route.source})`),
    settings: [...config.given.keys()].filter(isOursAlone),
  };
}
