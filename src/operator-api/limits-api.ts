import { randomUUID } from "node:crypto";
import type { ServiceImpl } from "@connectrpc/connect";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ActiveLimits, activeLimits, granularityMs } from "../policy/active-limits.js";
import { consumerSubject } from "../policy/consumer-quota.js";
import { BLOCKED, type Limits, PERIODS, UNLIMITED } from "../policy/periods.js";
import { planRaise } from "../policy/raise.js";
import { localRecord } from "../records/stored-record.js";
import { activeLimitsOf, loadedView, usagesOf } from "../service/consumer-reports.js";
import type { Replica } from "../service/replica.js";
import { authorOf } from "./access.js";
import { findConsumer, findKnownConsumer, notesOn } from "./consumer-lookup.js";
import { notFound, notNow } from "./failures.js";
import { durationIn, instantIn, iso, recordMessage, someLimitsIn, windowMessage } from "./messages.js";
import type { RecordEditor } from "./record-editor.js";

type LimitsApi = Pick<ServiceImpl<typeof OperatorService>, "getLimits" | "raiseLimits" | "resetCounters">;

export function limitsApi(replica: Replica, editor: RecordEditor): LimitsApi {
  const countersOf = async (
    consumerId: string,
    limits: Limits,
  ): Promise<ReturnType<typeof windowMessage>[] | undefined> =>
    (await usagesOf(replica, consumerId))?.map((usage) => ({
      ...windowMessage(consumerSubject(consumerId), usage),
      limit: limits[usage.window.period.name],
    }));

  return {
    async getLimits(request) {
      const consumer = await findConsumer(replica, request.consumer);
      const at = instantIn(request.at);
      const { limits, ids } = activeLimitsOf(replica, consumer.id, at);
      const view = loadedView(replica);
      const counters = await countersOf(consumer.id, activeLimitsOf(replica, consumer.id).limits);
      const notes = notesOn(consumer);
      if (counters === undefined) notes.push("Redis is down, so the counters are unknown");
      if (!replica.policy.rules.consumer.enabled)
        notes.push("use_consumer_limits is false, so records are not consulted");
      const records = ids.flatMap((id) => view.copiesOf(id)[0]?.record ?? []).map(recordMessage);
      return { consumerId: consumer.id, at: iso(at ?? Date.now()), limits, records, counters, notes };
    },

    raiseLimits: (request, context) =>
      editor.edit(authorOf(context, request.reason), request.dryRun, async (view) => {
        const consumer = await findKnownConsumer(replica, request.consumer);
        const consumerId = consumer.id;
        const wanted = someLimitsIn(request.limits);
        const rules = replica.policy.rules.consumer;
        const from = Date.now();
        // Rounded as the record will be, so that the plan covers all of the time in which it is active.
        const step = granularityMs(rules);
        const until = Math.ceil((from + durationIn(request.forSeconds)) / step) * step;
        const records = view.of(consumerId) ?? [];
        const now = activeLimits(records, from, rules);
        const notes = [...notesOn(consumer), ...checkRaise(now, wanted)];

        const raises = planRaise(records, wanted, { from, until }, rules);
        const changes = raises.map(({ limits, ...dates }) =>
          editor.changeTo(view, localRecord({ id: `raise-${randomUUID()}`, consumerId, ...dates }, limits)),
        );
        if (raises.length > 1)
          notes.push("other records start or end meanwhile, so each stretch has a record of its own");
        notes.push(raises.length === 0 ? "those are the limits already" : `it lasts until ${iso(until)}`);
        return { changes, notes };
      }),

    async resetCounters({ consumer, reason, dryRun }, context) {
      const author = authorOf(context, reason);
      const { id: consumerId, doubt } = await findConsumer(replica, consumer);
      if (doubt !== undefined) throw notFound(doubt);
      const before = (await countersOf(consumerId, activeLimitsOf(replica, consumerId).limits)) ?? [];
      if (!dryRun) {
        await replica.stores.counters.reset(consumerSubject(consumerId));
        const counts = Object.fromEntries(before.map(({ period, count }) => [period, count]));
        replica.audit({ what: "counters", id: consumerId, before: counts, after: null }, author);
      }
      return { consumerId, before, dryRun };
    },
  };
}

/** Throws when no record can give `wanted`. Otherwise gives what the operator may not expect. */
function checkRaise({ limits: had, ids }: ActiveLimits, wanted: Partial<Limits>): string[] {
  return PERIODS.flatMap(({ name }) => {
    const target = wanted[name];
    if (target === undefined)
      return had[name] === BLOCKED ? [`the limit per ${name} is 0, so the Consumer is still blocked`] : [];
    if (had[name] === UNLIMITED)
      return target === UNLIMITED ? [] : [`there was no limit per ${name}, so this lowers it`];
    if (target >= had[name]) return [];
    if (ids.length === 0)
      return target === UNLIMITED ? [] : [`the limit per ${name} was ${had[name]}, so this lowers it`];
    throw notNow(
      `the Consumer's records grant ${had[name]} per ${name}, and another can only add to that; change one of ${ids.slice(0, 10).join(", ")}`,
    );
  });
}
