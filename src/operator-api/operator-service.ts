import type { ServiceImpl } from "@connectrpc/connect";
import type { ListenAddress } from "../config/values.js";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Replica } from "../service/replica.js";
import { explain } from "./explain.js";
import { importApi } from "./import-api.js";
import { limitsApi } from "./limits-api.js";
import { penaltiesApi } from "./penalties-api.js";
import { RecordEditor } from "./record-editor.js";
import { recordsApi } from "./records-api.js";
import { rollbackLosses } from "./rollback.js";
import { statusOf } from "./status.js";
import { trafficApi } from "./traffic-api.js";

/** It needs nothing from OBP, so it works while OBP is drowning. */
export function operatorService(replica: Replica, check: ListenAddress): ServiceImpl<typeof OperatorService> {
  const editor = new RecordEditor(replica);
  return {
    ...recordsApi(replica, editor),
    ...importApi(editor),
    ...limitsApi(replica, editor),
    ...penaltiesApi(replica),
    ...trafficApi(replica),
    getStatus: () => statusOf(replica),
    explain: (request) => explain(replica, request),
    listRollbackLosses: () => rollbackLosses(replica),
    // Loaded on demand, with its gRPC client, which a replica otherwise never needs.
    diagnose: async () => ({ findings: await (await import("../doctor/doctor.js")).diagnose(replica, check) }),
  };
}
