import { iso } from "../../base/instant.js";
import { consumerSubject } from "../../policy/subjects.js";
import type { ActiveConfig } from "../../replica/active-config.js";
import type { Consumers } from "../../replica/consumers.js";
import { notesOn } from "../../replica/consumers.js";
import type { Records } from "../../replica/records.js";
import { notFound } from "../../replica/service-error.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import { changeMessage, durationIn, instantIn, recordMessage, someLimitsIn, windowMessage } from "./messages.js";

export function limitsApi(
  consumers: Consumers,
  records: Records,
  config: ActiveConfig,
): Api<"getLimits" | "raiseLimits" | "resetCounters"> {
  const countersOf = async (consumerId: string): Promise<ReturnType<typeof windowMessage>[] | undefined> => {
    const { limits } = consumers.activeLimits(consumerId);
    return (await consumers.usages(consumerId))?.map((usage) => ({
      ...windowMessage(consumerSubject(consumerId), usage),
      limit: limits[usage.window.period.name],
    }));
  };

  return {
    async getLimits(request) {
      const consumer = await consumers.find(request.consumer);
      const at = instantIn(request.at);
      const { limits, ids } = consumers.activeLimits(consumer.id, at);
      const counters = await countersOf(consumer.id);
      const notes = notesOn(consumer);
      if (counters === undefined) notes.push("Redis is down, so the counters are unknown");
      if (!config.rules.consumer.enabled) notes.push("use_consumer_limits is false, so records are not consulted");
      const active = ids.flatMap((id) => records.get(id) ?? []).map(recordMessage);
      return { consumerId: consumer.id, at: iso(at ?? Date.now()), limits, records: active, counters, notes };
    },

    async raiseLimits(request, context) {
      const { consumer, limits, forSeconds } = request;
      return changeMessage(
        await records.raise(consumer, someLimitsIn(limits), durationIn(forSeconds), writeOptions(request, context)),
      );
    },

    async resetCounters(request, context) {
      const { author, dryRun } = writeOptions(request, context);
      const { id: consumerId, doubt } = await consumers.find(request.consumer);
      if (doubt !== undefined) throw notFound(doubt);
      const before = await countersOf(consumerId);
      if (!dryRun) await consumers.resetCounters(consumerId, author);
      return { consumerId, before, dryRun };
    },
  };
}
