import type { ObpResponse } from "../../obp/obp-client.js";
import { withOurFigures } from "./consumer-views.js";
import { type Exchange, type Handler, isEnforcing, limiterError, succeeded } from "./exchange.js";

/** OBP makes the change, and we mirror it before the answer returns. */
export const mirroredWrite: Handler = async ({ records, config, log, propagated, askObp, description }) => {
  const answer = await askObp();
  if (succeeded(answer) && config.rules.mode !== "off") {
    if (!records.isMirrored) {
      log.warn({ event: "not_mirrored" }, `${description} changes no limit here, since there is no mirror`);
    }
    await records.catchUp();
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
  if (!succeeded(answer) || !isEnforcing(exchange)) return answer;
  return refusalIfLocal(exchange, "update") ?? withOurFigures(answer, exchange);
};

export const recordDeletion: Handler = async (exchange) => {
  const answer = await recordWrite(exchange);
  return (succeeded(answer) && isEnforcing(exchange) && refusalIfLocal(exchange, "remove")) || answer;
};

/** OBP reports success for an id that it does not know. */
function refusalIfLocal({ records, named: { record = "" } }: Exchange, command: string): ObpResponse | undefined {
  if (records.get(record)?.source !== "local") return undefined;
  return limiterError(
    409,
    `Record ${record} is local to the limiter and is still in force. Use \`obp-limiter records ${command} ${record}\`.`,
  );
}
