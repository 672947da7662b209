import type { ServiceImpl } from "@connectrpc/connect";
import type { ListenAddress } from "../../config/values.js";
import type { OperatorService } from "../../gen/obp/limiter/v1/operator_pb.js";
import type { Replica } from "../../replica/replica.js";
import { accessOf } from "./access.js";
import { consumersApi } from "./consumers-api.js";
import { counterImportApi } from "./counter-import-api.js";
import { explainApi } from "./explain-api.js";
import { limitsApi } from "./limits-api.js";
import { overridesApi } from "./overrides-api.js";
import { penaltiesApi } from "./penalties-api.js";
import { recordsApi } from "./records-api.js";
import { rollbackLosses } from "./rollback.js";
import { statusOf } from "./status.js";
import { trafficApi } from "./traffic-api.js";

/** It needs nothing from OBP, so it works while OBP is drowning. */
export function operatorService(replica: Replica, check: ListenAddress): ServiceImpl<typeof OperatorService> {
  const { decider, consumers, counterImport, records, overrides, penalties, traffic, config, health, metrics } =
    replica;
  return {
    ...recordsApi(records, overrides, consumers),
    ...limitsApi(consumers, records, overrides, config),
    ...counterImportApi(counterImport),
    ...overridesApi(overrides, consumers, replica.consumerSearch),
    ...penaltiesApi(penalties),
    ...consumersApi(replica.consumerSearch),
    ...trafficApi(traffic, replica.consumerSearch, penalties),
    ...explainApi(decider, consumers),
    getAccess: (_, context) => accessOf(context),
    getStatus: () => statusOf(health, config, metrics, penalties),
    listRollbackLosses: async () => ({
      ...(await rollbackLosses(records, overrides, penalties, config)),
      obpGeneration: health.connections.generation.current?.name,
    }),
    // Loaded on demand, with its gRPC client, which a replica otherwise never needs.
    diagnose: async () => ({
      findings: await (await import("./doctor/doctor.js")).diagnose(health, config, check, decider.addressReadings),
    }),
  };
}
