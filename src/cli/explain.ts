import { ExplanationSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { explanationFields } from "../listeners/operator/explanation-text.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { print, printFields } from "./output.js";
import { printWindows } from "./tables.js";

export async function explain(
  method: string,
  target: string,
  options: ClientOptions & { header?: string[]; from: string; body?: string; consumer?: string },
): Promise<void> {
  // A whole URL may be pasted.
  const path = target.replace(/^https?:\/\/[^/]*/, "");
  const { header: headers, from, body, consumer } = options;
  const answer = await withOperator(options, (operator) =>
    operator.explain({ method, path, headers, from, body, consumer }),
  );
  show(options, ExplanationSchema, answer, ({ windows }) => {
    printFields(explanationFields(answer));
    if (windows.length === 0) return;
    print("");
    printWindows(windows);
  });
}
