import type { Counters, Marks, Quota, Standing, Usage } from "../policy/counting.js";
import { countCall } from "../policy/counting.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import type { Dependencies, Rules } from "../policy/pipeline.js";
import { Pipeline } from "../policy/pipeline.js";
import { parseSubject } from "../policy/subjects.js";
import type { Verdict } from "../policy/verdict.js";
import type { ReadCall } from "../request/call-reader.js";

export interface Explanation {
  readonly mode: Rules["mode"];
  readonly call: ReadCall;
  /** As they stand before the call. */
  readonly windows: readonly { readonly subject: string; readonly usage: Usage }[];
  /** What `mode: enforce` would do. */
  readonly verdict: Verdict;
}

/** Runs the real pipeline, on stores that read and never write. */
export async function explain(call: ReadCall, rules: Rules, dependencies: Dependencies): Promise<Explanation> {
  const { stores } = dependencies;
  const windows: { subject: string; usage: Usage }[] = [];
  const standing = async (subject: string, quota: Quota): Promise<Standing> => {
    const { usages } = await stores.peek(subject, quota);
    if (parseSubject(subject).kind !== "wasted") windows.push(...usages.map((usage) => ({ subject, usage })));
    return { quota, usages };
  };
  const counters: Counters = {
    peek: (subject, quota) => stores.peek(subject, quota),
    async take(subject, quota, cost = 1, group) {
      const inGroup = group && { ...(await standing(group.subject, group.quota)), enforced: group.enforced };
      return countCall(await standing(subject, quota), cost, dependencies.now(), inGroup);
    },
  };
  const ignore = (): void => undefined;
  const pipeline = new Pipeline(
    { ...rules, mode: "enforce" },
    {
      ...dependencies,
      stores: new FailOpenStores(counters, readOnly(stores), ignore),
      observer: { failedOpen: ignore, trippedInShadow: ignore },
    },
  );
  const verdict = await pipeline.decide(call);
  // A limit of 0 is decided without its counter.
  if (verdict.kind === "refused" && verdict.retryAfterMs === undefined)
    windows.push({ subject: verdict.subject, usage: verdict.shown });
  return { mode: rules.mode, call, windows, verdict };
}

function readOnly(marks: Marks): Marks {
  const nothing = async (): Promise<undefined> => undefined;
  return {
    get: (key) => marks.get(key),
    swap: (key) => marks.get(key),
    set: nothing,
    clear: nothing,
    claim: async () => true,
  };
}
