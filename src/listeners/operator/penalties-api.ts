import { Code, ConnectError } from "@connectrpc/connect";
import { parseRange, rangeText } from "../../base/address-ranges.js";
import { iso } from "../../base/instant.js";
import { mapInSlices } from "../../base/slices.js";
import { ForceNeededSchema } from "../../gen/obp/limiter/v1/operator_pb.js";
import type { Penalties } from "../../replica/penalties.js";
import { ForceNeeded } from "../../replica/penalty-risks.js";
import { invalid } from "../../replica/service-error.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import { durationIn, penaltyMessage } from "./messages.js";

export function penaltiesApi(penalties: Penalties): Api<"listPenalties" | "addPenalties" | "removePenalties"> {
  return {
    async listPenalties({ search, limit }) {
      const found = await penalties.search(search);
      const listed = await mapInSlices(found.slice(0, limit), penaltyMessage);
      const range = parseRange(search);
      return {
        penalties: listed,
        total: found.length,
        now: iso(penalties.now()),
        searchedRange: range && rangeText(range),
      };
    },

    async addPenalties(request, context) {
      const { ranges, blockList, perMinuteLimit: perMinute = -1, forSeconds, force, replace, dryRun } = request;
      if (!Number.isSafeInteger(perMinute) || perMinute < 0)
        throw invalid("the limit per minute must be a whole number, 0 or more");
      const terms = { perMinute, forMs: durationIn(forSeconds), force, replace };
      const { added, changed, kept, skipped, overlapping } = await penalties
        .add({ named: ranges, listed: blockList }, terms, writeOptions(request, context))
        .catch(withForceDetail);
      return {
        added: await mapInSlices(added, penaltyMessage),
        changed: await mapInSlices(changed, penaltyMessage),
        skipped,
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

/** The detail lets a client tell this refusal from others, and ask its user in its own words. */
function withForceDetail(error: unknown): never {
  if (!(error instanceof ForceNeeded)) throw error;
  const detail = { desc: ForceNeededSchema, value: { ranges: [...error.ranges] } };
  throw new ConnectError(error.message, Code.FailedPrecondition, undefined, [detail]);
}
