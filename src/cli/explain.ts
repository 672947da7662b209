import { ExplanationSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { print, printFields } from "./output.js";
import { printWindows } from "./tables.js";

const CALLERS: Readonly<Record<string, string>> = {
  failed: "anonymous, since OBP rejects the credential",
  unknown: "unknown, since OBP gives no answer",
};

export async function explain(
  method: string,
  target: string,
  options: ClientOptions & { header?: string[]; from: string; body?: string },
): Promise<void> {
  // A whole URL may be pasted.
  const path = target.replace(/^https?:\/\/[^/]*/, "");
  const { header: headers, from, body } = options;
  const answer = await withOperator(options, (operator) => operator.explain({ method, path, headers, from, body }));
  show(
    options,
    ExplanationSchema,
    answer,
    ({ mode, route, routeSource, caller, consumerId, windows, verdict, message }) => {
      printFields([
        ["Route", route === undefined ? "none matches" : `${route} (${routeSource})`],
        ["Limited by", answer.limitedBy],
        ["Address", answer.address],
        ["Caller", consumerId === undefined ? (CALLERS[caller] ?? caller) : `Consumer ${consumerId}`],
        ["Verdict", mode === "enforce" ? verdict : `${verdict}, if mode were enforce; it is ${mode}`],
        ...(message === undefined ? [] : [["Message", message] as const]),
      ]);
      if (windows.length === 0) return;
      print("");
      printWindows(windows);
    },
  );
}
