import type { Call } from "./call.js";
import type { Refused } from "./verdict.js";

export const FAIL_OPEN_CAUSES = ["redis", "records", "identity", "error"] as const;
export type FailOpenCause = (typeof FAIL_OPEN_CAUSES)[number];

/** Is told what the limiters do, for the log and the metrics. */
export interface Observer {
  /** A call went on without the check that it should have had. */
  failedOpen(cause: FailOpenCause): void;
  /** A call was over a limit, and shadow mode served it all the same. */
  trippedInShadow(refusal: Refused): void;
}

export type Enforcement = "enforce" | "shadow";

export function tripInShadow(call: Call, refusal: Refused, observer: Observer): void {
  call.findings.shadowTrip ??= refusal;
  observer.trippedInShadow(refusal);
}
