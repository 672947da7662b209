// The words of an explanation, for the command and the console alike. It must stay free of Node's modules.
import type { Explanation } from "../../gen/obp/limiter/v1/operator_pb.js";

const CALLERS: Readonly<Record<string, string>> = {
  failed: "anonymous, since OBP rejects the credential",
  unknown: "unknown, since OBP gives no answer",
};

export function explanationFields(explanation: Explanation): (readonly [name: string, text: string])[] {
  const { mode, route, routeSource, limitedBy, address, caller, consumerId, verdict, message } = explanation;
  return [
    ["Verdict", mode === "enforce" ? verdict : `${verdict}, if mode were enforce; it is ${mode}`],
    ...(message === undefined ? [] : [["Message", message] as const]),
    ["Route", route === undefined ? "none matches" : `${route} (${routeSource})`],
    ["Limited by", limitedBy],
    ["Address", address],
    ["Caller", consumerId === undefined ? (CALLERS[caller] ?? caller) : `Consumer ${consumerId}`],
  ];
}
