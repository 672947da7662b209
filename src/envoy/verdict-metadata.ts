import type { Call } from "../policy/call.js";
import { outcomeOf, type Verdict } from "../policy/verdict.js";
import type { CheckResponse } from "./check-codec.js";

type Field = { key: string; value: { stringValue: string } };

/** What Envoy's access log is told of a call: enough to see why it was refused, and to replay it. */
export function verdictMetadata(call: Call, verdict: Verdict): CheckResponse["dynamicMetadata"] {
  const { caller, shadowTrip } = call.findings;
  const fields = [field("verdict", outcomeOf(call, verdict))];
  if (caller?.kind === "consumer") fields.push(field("consumer", caller.consumerId));
  else if (caller !== undefined) fields.push(field("caller", caller.kind));
  const trip = verdict.kind === "refused" ? verdict : shadowTrip;
  if (trip !== undefined) fields.push(field("limiter", trip.limiter), field("subject", trip.subject));
  if (call.account !== undefined) fields.push(field("account", call.account));
  if (call.channel !== undefined) fields.push(field("channel", call.channel));
  if (call.credential?.fromGateway) fields.push(field("gateway", "true"));
  return { fields };
}

function field(key: string, stringValue: string): Field {
  return { key, value: { stringValue } };
}
