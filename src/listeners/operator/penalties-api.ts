import { mapInSlices } from "../../base/slices.js";
import type { Penalties } from "../../replica/penalties.js";
import { invalid } from "../../replica/service-error.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import { durationIn, penaltyMessage } from "./messages.js";

export function penaltiesApi(penalties: Penalties): Api<"listPenalties" | "addPenalties" | "removePenalties"> {
  return {
    async listPenalties({ search, limit }) {
      const sought = search.trim().toLowerCase();
      const found = (await penalties.list()).filter(
        ({ range, reason }) => range.includes(sought) || reason.toLowerCase().includes(sought),
      );
      return { penalties: await mapInSlices(found.slice(0, limit), penaltyMessage), total: found.length };
    },

    async addPenalties(request, context) {
      const { ranges, perMinuteLimit: perMinute = -1, forSeconds, force, dryRun } = request;
      if (!Number.isSafeInteger(perMinute) || perMinute < 0)
        throw invalid("the limit per minute must be a whole number, 0 or more");
      const terms = { perMinute, forMs: durationIn(forSeconds), force };
      const { added, kept, overlapping } = await penalties.add(ranges, terms, writeOptions(request, context));
      return {
        added: await mapInSlices(added, penaltyMessage),
        kept: await mapInSlices(kept, penaltyMessage),
        overlapping: overlapping.map(penaltyMessage),
        dryRun,
      };
    },

    async removePenalties(request, context) {
      const { removed, notFound, stillCoveredBy } = await penalties.remove(
        request.ranges,
        writeOptions(request, context),
      );
      return {
        removed: await mapInSlices(removed, penaltyMessage),
        notFound,
        stillCoveredBy: stillCoveredBy.map(penaltyMessage),
        dryRun: request.dryRun,
      };
    },
  };
}
