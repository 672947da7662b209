// The words of an explanation, for the command and the console alike. It must stay free of Node's modules.
import type { Explanation } from "../../gen/obp/limiter/v1/operator_pb.js";

const CALLERS: Readonly<Record<string, string>> = {
  failed: "anonymous, since OBP rejects the credential",
  unnamed: "valid, but OBP will not say whose it is",
  unknown: "unknown, since OBP gives no answer",
};

const FAIL_OPENS: Readonly<Record<string, string>> = {
  redis: "Redis is down, so the call would not be counted or limited",
  records: "the records have not loaded, so the Consumer's limits would not apply",
  identity: "OBP does not say who is calling, so the Consumer's limits would not apply",
};

export function explanationFields(explanation: Explanation): (readonly [name: string, text: string])[] {
  const { route, routeSource, limitedBy, address, caller, consumerId, message, failOpens, notes } = explanation;
  const fields: (readonly [string, string | undefined])[] = [
    ["Verdict", verdictText(explanation)],
    ["Message", message],
    ["Fail-open", failOpens.map((cause) => FAIL_OPENS[cause] ?? cause).join("; ")],
    ["Route", route === undefined ? "none matches" : `${route} (${routeSource})`],
    ["Limited by", limitedBy],
    ["Address", address],
    ["Caller", consumerId === undefined ? (CALLERS[caller] ?? caller) : `Consumer ${consumerId}`],
    ["Note", notes.join("; ")],
  ];
  return fields.flatMap(([name, text]) => (text ? [[name, text] as const] : []));
}

function verdictText({ mode, verdict, status, message }: Explanation): string {
  if (verdict === "refused") return status === 429 ? verdict : `${verdict}, with status ${status}`;
  if (verdict === "warned") return "warned: it is served, but only because of shadow mode";
  return mode === "off" ? `allowed, since mode is off${message ? "; otherwise it would meet this" : ""}` : verdict;
}
