import type { CallReader } from "../caller/call-reader.js";
import { isOversized, MAX_CREDENTIAL_BYTES } from "../caller/credentials.js";
import type { Call } from "../policy/call.js";
import type { Pipeline, Rules } from "../policy/pipeline.js";
import type { Verdict } from "../policy/verdict.js";
import { MAX_PATH_BYTES, withoutQuery } from "../routes/spellings.js";
import { SharedDeadline } from "../timing/shared-deadline.js";
import type { CheckRequest, CheckResponse } from "./check-codec.js";
import { httpRequestOf } from "./check-request.js";
import { allowance, denial, oversized, PASS } from "./check-response.js";
import { limitHeaders } from "./limit-headers.js";
import { verdictMetadata } from "./verdict-metadata.js";

/** All that follows from one version of the settings and routes. A call keeps the one that it began with. */
export interface Policy {
  readonly rules: Rules;
  readonly reader: CallReader;
  readonly pipeline: Pipeline;
  readonly ietfHeaders: boolean;
}

export interface CheckObserver {
  decided(call: Call, verdict: Verdict, tookMs: number): void;
  /** A Check could not be decided, and the call was let through. */
  broke(error: unknown): void;
}

/** Envoy waits 2 s. Each store call has its own timeout, but a request can make several in turn. */
const ANSWER_WITHIN_MS = 1500;
const deadline = new SharedDeadline(ANSWER_WITHIN_MS, `Redis and OBP together took ${ANSWER_WITHIN_MS} ms`);

/** Never rejects: to Envoy an error is an outage, and it would retry or refuse by its own rules. */
export async function check(message: CheckRequest, policy: Policy, observer: CheckObserver): Promise<CheckResponse> {
  const { mode } = policy.rules;
  if (mode === "off") return PASS;
  const startedAt = performance.now();
  try {
    const request = httpRequestOf(message);
    if (withoutQuery(request.path).length > MAX_PATH_BYTES) {
      return mode === "shadow" ? PASS : oversized(414, "path", MAX_PATH_BYTES);
    }
    const call = policy.reader.read(request);
    if (call.credential && isOversized(call.credential)) {
      return mode === "shadow" ? PASS : oversized(431, "credential headers", MAX_CREDENTIAL_BYTES);
    }
    const verdict = await deadline.race(policy.pipeline.decide(call));
    observer.decided(call, verdict, performance.now() - startedAt);
    let response: CheckResponse = {};
    if (verdict.kind === "refused") response = denial(verdict, limitHeaders(verdict, policy.ietfHeaders), request);
    else if (mode === "enforce") response = allowance(verdict, limitHeaders(verdict, policy.ietfHeaders), call.edits);
    response.dynamicMetadata = verdictMetadata(call, verdict);
    return response;
  } catch (error) {
    observer.broke(error);
    return PASS;
  }
}
