import type { MessageInitShape } from "@bufbuild/protobuf";
import { readUntil } from "../../base/instant.js";
import { inSlices } from "../../base/slices.js";
import type { Override, OverridesChangedSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import type { ConsumerSearch } from "../../replica/consumer-search.js";
import type { Consumers } from "../../replica/consumers.js";
import type { OverrideDates, Overrides, OverridesChange } from "../../replica/overrides.js";
import type { StoredOverride } from "../../stores/overrides/stored-override.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import { durationIn, effectMessage, instantIn, overrideMessage, someLimitsIn } from "./messages.js";

export function overridesApi(
  overrides: Overrides,
  consumers: Consumers,
  search: ConsumerSearch,
): Api<"listOverrides" | "setLimits" | "suspendConsumer" | "restoreLimits"> {
  const named = async (some: readonly StoredOverride[]): Promise<Override[]> => {
    const messages: Override[] = [];
    for await (const slice of inSlices(some)) {
      const names = await search.namesOf(slice.map(({ consumerId }) => consumerId));
      messages.push(...slice.map((override) => overrideMessage(override, names.get(override.consumerId))));
    }
    return messages;
  };
  const answer = async (change: OverridesChange): Promise<MessageInitShape<typeof OverridesChangedSchema>> => ({
    ...change,
    added: await named(change.added),
    removed: await named(change.removed),
    effect: effectMessage(change.effect),
  });

  return {
    async listOverrides({ consumer }) {
      const consumerId = consumer === undefined ? undefined : (await consumers.findKnown(consumer)).id;
      return { overrides: await named(overrides.list(consumerId)), notes: overrides.notes() };
    },

    async setLimits(request, context) {
      const { consumer, group, limits } = request;
      const options = writeOptions(request, context);
      return answer(await overrides.set(consumer, group, someLimitsIn(limits), datesIn(request), options));
    },

    async suspendConsumer(request, context) {
      return answer(await overrides.suspend(request.consumer, datesIn(request), writeOptions(request, context)));
    },

    async restoreLimits(request, context) {
      return answer(await overrides.restore(request.consumer, request, writeOptions(request, context)));
    },
  };
}

function datesIn(request: { fromDate?: string; toDate?: string; forSeconds?: number }): OverrideDates {
  const forMs = request.forSeconds === undefined ? undefined : durationIn(request.forSeconds);
  return { from: instantIn(request.fromDate), until: instantIn(request.toDate, readUntil), forMs };
}
