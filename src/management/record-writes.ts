import type { ObpResponse } from "../obp/obp-client.js";
import { withOurFigures } from "./consumer-views.js";
import { type Exchange, type Handler, isEnforcing, limiterError, succeeded } from "./exchange.js";
import { letSpread } from "./spread.js";

/** OBP makes the change, and we mirror it before the answer returns. */
export const mirroredWrite: Handler = async ({ replica, askObp, description }) => {
  const answer = await askObp();
  if (succeeded(answer) && replica.policy.rules.mode !== "off") {
    if (replica.records.session === undefined) {
      replica.log.warn({ event: "not_mirrored" }, `${description} changes no limit here, since there is no mirror`);
    }
    await replica.records.catchUp();
    await letSpread(replica);
  }
  return answer;
};

export const recordWrite: Handler = async (exchange) => {
  if (isEnforcing(exchange.replica) && exchange.replica.records.session === undefined) {
    return limiterError(
      409,
      "OBP's records are not mirrored, so this would have no effect. Manage records with `obp-limiter records`, or in MongoDB.",
    );
  }
  return mirroredWrite(exchange);
};

export const recordUpdate: Handler = async (exchange) => {
  const answer = await recordWrite(exchange);
  if (!succeeded(answer) || !isEnforcing(exchange.replica)) return answer;
  return refusalIfLocal(exchange, "update") ?? withOurFigures(answer, exchange);
};

export const recordDeletion: Handler = async (exchange) => {
  const answer = await recordWrite(exchange);
  return (succeeded(answer) && isEnforcing(exchange.replica) && refusalIfLocal(exchange, "remove")) || answer;
};

/** OBP reports success for an id that it does not know. */
function refusalIfLocal({ replica, named: { record = "" } }: Exchange, command: string): ObpResponse | undefined {
  if (replica.records.store.view.copiesOf(record)[0]?.record.source !== "local") return undefined;
  return limiterError(
    409,
    `Record ${record} is local to the limiter and is still in force. Use \`obp-limiter records ${command} ${record}\`.`,
  );
}
