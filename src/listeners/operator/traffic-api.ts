import type { MessageInitShape } from "@bufbuild/protobuf";
import { iso } from "../../base/instant.js";
import type { CallerSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import { MINUTE } from "../../policy/periods.js";
import type { ConsumerSearch } from "../../replica/consumer-search.js";
import type { Penalties } from "../../replica/penalties.js";
import { invalid } from "../../replica/service-error.js";
import type { TrafficHistory } from "../../stores/traffic/traffic-history.js";
import type { ShadowTrip } from "../../stores/traffic/traffic-meter.js";
import { KEPT_MS, LIST_LENGTH, merged } from "../../stores/traffic/traffic-store.js";
import type { Api } from "./messages.js";

type Caller = MessageInitShape<typeof CallerSchema>;

export function trafficApi(
  history: TrafficHistory,
  consumers: ConsumerSearch,
  penalties: Penalties,
): Api<"getTraffic"> {
  const byAddress = ([address, estimatedCalls]: readonly [string, number]): Caller => ({
    address,
    estimatedCalls,
    penalised: penalties.isPenalised(address),
  });
  const byConsumer = ([consumerId, estimatedCalls]: readonly [string, number]): Caller => ({
    consumerId,
    estimatedCalls,
  });
  const byShadowTrip = ([name, calls]: readonly [string, number]): Caller => {
    const [limiter, scope, address, consumerId]: ShadowTrip = JSON.parse(name);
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
      const steps = recent.map((step) => ({ from: iso(step.from), ...step.totals, incomplete: step.incomplete }));
      const incomplete = steps.some((step) => step.incomplete);
      const callers = {
        busiestAddresses: lists.busiestAddresses.map(byAddress),
        busiestNetworks: lists.busiestNetworks.map(byAddress),
        busiestConsumers: lists.busiestConsumers.map(byConsumer),
        refusedAddresses: lists.refusedAddresses.map(byAddress),
        refusedConsumers: lists.refusedConsumers.map(byConsumer),
        shadowTrips: lists.shadowTrips.map(byShadowTrip),
      };
      const all = Object.values(callers).flat();
      const names = await consumers.namesOf(all.flatMap(({ consumerId }) => consumerId ?? []));
      for (const caller of all) caller.consumerName = names.get(caller.consumerId ?? "");
      return { totals: { from: steps[0]?.from, ...totals, incomplete }, steps, ...callers };
    },
  };
}
