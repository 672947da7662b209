import type { Call } from "../policy/call.js";
import type { Counters, Marks, Quota, Standing, Usage } from "../policy/counting.js";
import { countCall } from "../policy/counting.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import type { FailOpenCause } from "../policy/observer.js";
import { BLOCKED } from "../policy/periods.js";
import type { Dependencies, Rules } from "../policy/pipeline.js";
import { Pipeline } from "../policy/pipeline.js";
import { parseSubject } from "../policy/subjects.js";
import type { Verdict } from "../policy/verdict.js";

export interface DryRun {
  readonly verdict: Verdict;
  /** As they stand before the call. */
  readonly windows: readonly { readonly subject: string; readonly usage: Usage }[];
  /** The checks that the call would go without. */
  readonly failOpens: readonly FailOpenCause[];
}

/** Runs the real pipeline, on stores that read and never write. */
export async function dryRun(call: Call, rules: Rules, dependencies: Dependencies): Promise<DryRun> {
  const { stores, now } = dependencies;
  const windows: { subject: string; usage: Usage }[] = [];
  const failOpens = new Set<FailOpenCause>();
  const standing = async (subject: string, quota: Quota): Promise<Standing> => {
    const { usages } = await stores.peek(subject, quota);
    if (usages.length === 0 && quota.hasLimit) failOpens.add("redis");
    if (parseSubject(subject).kind !== "wasted") windows.push(...usages.map((usage) => ({ subject, usage })));
    return { quota, usages };
  };
  const counters: Counters = {
    peek: (subject, quota) => stores.peek(subject, quota),
    async take(subject, quota, cost = 1, group) {
      const own = await standing(subject, quota);
      return countCall(
        own,
        cost,
        now(),
        group && { ...(await standing(group.subject, group.quota)), enforced: group.enforced },
      );
    },
  };
  const ignore = (): void => undefined;
  const verdict = await new Pipeline(rules, {
    ...dependencies,
    stores: new FailOpenStores(counters, readOnly(stores), ignore),
    observer: { failedOpen: (cause) => failOpens.add(cause), trippedInShadow: ignore },
  }).decide(call);
  // A limit of 0 is decided without its counter.
  const trip = verdict.kind === "refused" ? verdict : call.findings.shadowTrip;
  if (trip?.shown.window.limit === BLOCKED) windows.push({ subject: trip.subject, usage: trip.shown });
  return { verdict, windows, failOpens: [...failOpens] };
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
