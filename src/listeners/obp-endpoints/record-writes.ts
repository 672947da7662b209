import { parseJson, stringField } from "../../base/json.js";
import type { ObpResponse } from "../../obp/obp-client.js";
import { describeAnswer } from "../../obp/sync-session.js";
import { withOurFigures } from "./consumer-views.js";
import { type Exchange, type Handler, isEnforcing, limiterError, succeeded } from "./exchange.js";

/** What v6 says of an id that it does not know, once it has authorised the caller. v7 reports success. */
const UNKNOWN_RECORD = {
  update: { status: 400, code: "OBP-30023" },
  remove: { status: 404, code: "OBP-50005" },
};

/** OBP makes the change, and we mirror it before the answer returns. */
export const mirroredWrite: Handler = async (exchange) => {
  const { records, config, log, propagated, askObp, description } = exchange;
  const answer = await askObp();
  if (succeeded(answer) && config.rules.mode !== "off") {
    if (!records.isMirrored) {
      log.warn({ event: "not_mirrored" }, `${description} changes no limit here, since there is no mirror`);
    }
    const consumerIds = consumersChanged(exchange, answer);
    // Only the deletion of a subscription names none, and that takes a Role.
    await (answer.status === 204 && consumerIds.size === 0 ? records.catchUpByPoll() : records.catchUp(consumerIds));
    await propagated();
  }
  return answer;
};

export const recordWrite: Handler = async (exchange) => {
  if (isEnforcing(exchange) && !exchange.records.isMirrored) {
    return limiterError(
      409,
      "OBP's records are not mirrored, so this would have no effect. Manage records with `obp-limiter records`, or in MongoDB.",
    );
  }
  return mirroredWrite(exchange);
};

export const recordUpdate: Handler = async (exchange) => {
  const answer = await recordWrite(exchange);
  if (!isEnforcing(exchange)) return answer;
  return refusalIfLocal(exchange, answer, "update") ?? (succeeded(answer) ? withOurFigures(answer, exchange) : answer);
};

export const recordDeletion: Handler = async (exchange) => {
  const answer = await recordWrite(exchange);
  return (isEnforcing(exchange) && refusalIfLocal(exchange, answer, "remove")) || answer;
};

/** OBP does not check that a record is that of the Consumer in the path, so its owner is fetched too. */
function consumersChanged({ records, named }: Exchange, answer: ObpResponse): Set<string> {
  const record = records.get(named.record ?? "");
  const consumerIds = [
    named.consumer ?? stringField(parseJson(answer.body.toString()), "consumer_id"),
    record?.source === "obp" ? record.consumerId : undefined,
  ];
  return new Set(consumerIds.filter((id) => id !== undefined));
}

function refusalIfLocal(
  { records, named: { record = "" } }: Exchange,
  answer: ObpResponse,
  command: keyof typeof UNKNOWN_RECORD,
): ObpResponse | undefined {
  const { status, code } = UNKNOWN_RECORD[command];
  const isAuthorised = succeeded(answer) || (answer.status === status && describeAnswer(answer).endsWith(code));
  if (!isAuthorised || records.get(record)?.source !== "local") return undefined;
  return limiterError(
    409,
    `Record ${record} is local to the limiter and is still in force. Use \`obp-limiter records ${command} ${record}\`.`,
  );
}
