import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ServiceImpl } from "@connectrpc/connect";
import type { CallerSchema, OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { BLOCKED, MINUTE } from "../policy/periods.js";
import type { Replica } from "../service/replica.js";
import { TrafficHistory } from "../traffic/traffic-history.js";
import type { Tripper } from "../traffic/traffic-meter.js";
import { KEPT_MS, LIST_LENGTH, merged } from "../traffic/traffic-store.js";
import { invalid } from "./failures.js";
import { iso } from "./messages.js";

type Caller = MessageInitShape<typeof CallerSchema>;

export function trafficApi({ stores, records }: Replica): Pick<ServiceImpl<typeof OperatorService>, "getTraffic"> {
  const history = new TrafficHistory(stores.traffic, Date.now);
  const byAddress = ([address, estimatedCalls]: readonly [string, number]): Caller => ({
    address,
    estimatedCalls,
    penalised:
      stores.penalties.named(address) !== undefined ||
      (!address.includes("/") && stores.penalties.on(address)?.perMinute === BLOCKED),
  });
  const byConsumer = ([consumerId, estimatedCalls]: readonly [string, number]): Caller => ({
    consumerId,
    consumerName: records.store.view.of(consumerId)?.find((record) => record.consumerName)?.consumerName,
    estimatedCalls,
  });
  const byTripper = ([name, calls]: readonly [string, number]): Caller => {
    const [limiter, scope, address, consumerId]: Tripper = JSON.parse(name);
    const who = address ? byAddress([address, calls]) : consumerId && byConsumer([consumerId, calls]);
    return { ...(who || { estimatedCalls: calls }), limiter, scope: scope ?? undefined };
  };

  return {
    async getTraffic({ minutes = 1, limit = 10 }) {
      if (minutes < 1 || minutes * MINUTE.ms > KEPT_MS)
        throw invalid(`minutes must be from 1 to ${KEPT_MS / MINUTE.ms}`);
      if (limit < 1 || limit > LIST_LENGTH) throw invalid(`the limit must be from 1 to ${LIST_LENGTH}`);
      const recent = await history.last(minutes * MINUTE.ms);
      const { totals, lists } = merged(recent, limit);
      const steps = recent.map((step) => ({ from: iso(step.from), ...step.totals }));
      return {
        totals: { from: steps[0]?.from, ...totals },
        steps,
        busiestAddresses: lists.busiestAddresses.map(byAddress),
        busiestConsumers: lists.busiestConsumers.map(byConsumer),
        refusedAddresses: lists.refusedAddresses.map(byAddress),
        refusedConsumers: lists.refusedConsumers.map(byConsumer),
        shadowTrips: lists.shadowTrips.map(byTripper),
      };
    },
  };
}
