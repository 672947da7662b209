import type { CallReader } from "../caller/call-reader.js";
import { isOversized, MAX_CREDENTIAL_BYTES } from "../caller/credentials.js";
import type { CheckRequest, CheckResponse } from "../gen/static/envoy/service/auth/v3/check.js";
import type { Pipeline, Rules } from "../policy/pipeline.js";
import type { Verdict } from "../policy/verdict.js";
import { MAX_PATH_BYTES, withoutQuery } from "../routes/spellings.js";
import { withDeadline } from "../timing/deadline.js";
import { httpRequestOf } from "./check-request.js";
import { allowance, denial, oversized, PASS } from "./check-response.js";
import { limitHeaders } from "./limit-headers.js";

/** All that follows from one version of the settings and routes. A call keeps the one that it began with. */
export interface Policy {
  readonly rules: Rules;
  readonly reader: CallReader;
  readonly pipeline: Pipeline;
  readonly ietfHeaders: boolean;
}

export interface CheckObserver {
  decided(verdict: Verdict): void;
  /** A Check could not be decided, and the call was let through. */
  broke(error: unknown): void;
}

/** Envoy waits 2 s. Each store call has its own timeout, but a request can make several in turn. */
const ANSWER_WITHIN_MS = 1500;

/** Never rejects: to Envoy an error is an outage, and it would retry or refuse by its own rules. */
export async function check(message: CheckRequest, policy: Policy, observer: CheckObserver): Promise<CheckResponse> {
  const { mode } = policy.rules;
  if (mode === "off") return PASS;
  try {
    const request = httpRequestOf(message);
    if (withoutQuery(request.path).length > MAX_PATH_BYTES) {
      return mode === "shadow" ? PASS : oversized(414, "path", MAX_PATH_BYTES);
    }
    const call = policy.reader.read(request);
    if (call.credential && isOversized(call.credential)) {
      return mode === "shadow" ? PASS : oversized(431, "credential headers", MAX_CREDENTIAL_BYTES);
    }
    const verdict = await withDeadline(policy.pipeline.decide(call), ANSWER_WITHIN_MS, tooLate);
    observer.decided(verdict);
    const headers = limitHeaders(verdict, policy.ietfHeaders);
    if (verdict.kind === "refused") return denial(verdict, headers, request);
    return mode === "shadow" ? PASS : allowance(verdict, headers, call.edits);
  } catch (error) {
    observer.broke(error);
    return PASS;
  }
}

function tooLate(): Promise<never> {
  return Promise.reject(new Error(`Redis and OBP together took over ${ANSWER_WITHIN_MS} ms`));
}
