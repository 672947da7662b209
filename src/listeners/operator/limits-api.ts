import { iso } from "../../base/instant.js";
import type { ActiveConfig } from "../../replica/active-config.js";
import type { Consumers } from "../../replica/consumers.js";
import { instantOfReport, notesOn, subjectOf } from "../../replica/consumers.js";
import type { Overrides } from "../../replica/overrides.js";
import type { Records } from "../../replica/records.js";
import { invalid, notFound } from "../../replica/service-error.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import {
  changeMessage,
  durationIn,
  instantIn,
  overrideMessage,
  recordMessage,
  someLimitsIn,
  windowMessage,
} from "./messages.js";

export function limitsApi(
  consumers: Consumers,
  records: Records,
  overrides: Overrides,
  config: ActiveConfig,
): Api<"getLimits" | "raiseLimits" | "resetCounters"> {
  const countersOf = async (id: string, group?: string): Promise<ReturnType<typeof windowMessage>[] | undefined> => {
    const { limits } = consumers.activeLimits(id, undefined, group);
    return (await consumers.usages(id, group))?.map((usage) => ({
      ...windowMessage(subjectOf(id, group), usage),
      limit: limits[usage.window.period.name],
    }));
  };

  return {
    async getLimits(request) {
      const consumer = await consumers.find(request.consumer);
      const { id } = consumer;
      const inHour = instantIn(request.at);
      const { limits, ids, overrides: applied } = consumers.activeLimits(id, inHour);
      const [counters, groups] = await Promise.all([
        countersOf(id),
        Promise.all(
          Array.from(config.rules.consumer.groups.values(), async ({ name, mode }) => ({
            group: name,
            mode,
            limits: consumers.activeLimits(id, inHour, name).limits,
            counters: await countersOf(id, name),
          })),
        ),
      ]);
      const own = overrides.list(id);
      const notes = [...notesOn(consumer), ...consumers.notesOnRecords(), ...(own.length > 0 ? overrides.notes() : [])];
      if (counters === undefined) notes.push("Redis is down, so the counters are unknown");
      if (!config.rules.consumer.enabled)
        notes.push("use_consumer_limits is false, so the quota's records and overrides are not consulted");
      const consumerName = consumers.nameOf(id);
      return {
        consumerId: id,
        consumerName,
        at: iso(inHour ?? Date.now()),
        limits,
        records: ids.flatMap((recordId) => records.get(recordId) ?? []).map(recordMessage),
        overrides: own.map((override) => overrideMessage(override, consumerName, instantOfReport(inHour))),
        suspended: applied.some(({ suspends }) => suspends),
        counters,
        groups,
        notes,
        unknownConsumer: consumer.doubt !== undefined && !consumer.cannotTell,
        redisDown: counters === undefined,
      };
    },

    async raiseLimits(request, context) {
      const { consumer, limits, forSeconds } = request;
      return changeMessage(
        await records.raise(consumer, someLimitsIn(limits), durationIn(forSeconds), writeOptions(request, context)),
      );
    },

    async resetCounters(request, context) {
      const { author, dryRun } = writeOptions(request, context);
      const fault = consumers.faultInGroup(request.group);
      if (fault !== undefined) throw invalid(fault);
      const { id: consumerId, doubt, cannotTell } = await consumers.find(request.consumer);
      if (doubt !== undefined) throw cannotTell ? new Error(doubt) : notFound(doubt);
      const groups = request.group === undefined ? consumers.counted() : [request.group];
      const windows = await Promise.all(groups.map((group) => countersOf(consumerId, group)));
      if (!dryRun) await consumers.resetCounters(consumerId, groups, author);
      const before = windows.flatMap((each = [], at) => (at === 0 || each.some(({ count }) => count) ? each : []));
      return { consumerId, before, dryRun };
    },
  };
}
