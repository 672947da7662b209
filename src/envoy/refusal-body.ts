import { QUOTA_CODE } from "../policy/messages.js";
import type { Refused } from "../policy/verdict.js";

/** `target` is the path with its query, which is what OBP looks at. */
export function refusalBody({ limiter, message }: Refused, target: string): string {
  // OBP runs these two limiters before it knows which standard a URL belongs to.
  const beforeRouting = limiter === "penalty" || limiter === "self_service";
  if (beforeRouting || !target.includes("berlin-group")) return JSON.stringify({ code: 429, message });
  const code = message.startsWith(QUOTA_CODE) ? "ACCESS_EXCEEDED" : "429";
  return JSON.stringify({ tppMessages: [{ category: "ERROR", code, path: target, text: message }] });
}
