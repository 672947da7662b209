import { stringField } from "../base/json.js";
import type { Config } from "../config/config.js";
import { rulesOf } from "../config/rules.js";
import { noFindings } from "../policy/call.js";
import type { RecordSource } from "../policy/consumer-plans.js";
import { NO_OVERRIDES } from "../policy/consumer-plans.js";
import type { Counters } from "../policy/counting.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import { SECOND } from "../policy/periods.js";
import { Pipeline, type Rules } from "../policy/pipeline.js";
import { parseSubject } from "../policy/subjects.js";
import { EmbeddedCounters } from "../stores/counters/embedded-counters.js";
import { EmbeddedMarks } from "../stores/counters/embedded-marks.js";
import type { Entry, Format } from "./log-entry.js";
import { LOGGED_IDENTITIES, type LoggedCall, LoggedCallReader } from "./logged-call.js";
import { bearsOnPeaks, Peaks, refusingNobody } from "./peaks.js";
import { Refusals } from "./refusals.js";

/** What the report needs of a refusal. */
interface Trip {
  readonly limiter: string;
  readonly scope?: string | undefined;
  readonly group?: string | undefined;
}

/** Runs past calls through the real pipeline, on their own clock. */
export class Replay {
  readonly rules: Rules;
  readonly counts = {
    calls: 0,
    refused: 0,
    inShadow: 0,
    asLogged: 0,
    unnamed: 0,
    withoutAddress: 0,
    withoutRequest: 0,
    forwarded: 0,
    ofProxy: 0,
    unclear: 0,
    late: 0,
  };
  readonly formats: Partial<Record<Format, number>> = {};
  readonly by = {
    limiter: new Refusals(),
    scope: new Refusals(),
    group: new Refusals(),
    address: new Refusals(),
    consumer: new Refusals(),
  };
  readonly peaks: Peaks;
  from: number | undefined;
  now = Number.NEGATIVE_INFINITY;
  private readonly reader: LoggedCallReader;
  private readonly pipeline: Pipeline;
  private readonly wideOpen: Pipeline;

  constructor(config: Config, records: RecordSource, assumeAnonymous: boolean, overrides = NO_OVERRIDES) {
    const now = (): number => this.now;
    const ignore = (): void => undefined;
    const pipelineOn = (rules: Rules, counters: Counters): Pipeline =>
      new Pipeline(rules, {
        stores: new FailOpenStores(counters, new EmbeddedMarks(now), ignore),
        penalties: { on: () => undefined },
        identities: LOGGED_IDENTITIES,
        records,
        overrides,
        observer: { failedOpen: ignore, trippedInShadow: ignore },
        now,
      });
    this.rules = { ...rulesOf(config), mode: "enforce" };
    this.reader = new LoggedCallReader(config, assumeAnonymous);
    this.peaks = new Peaks(new EmbeddedCounters(now));
    this.pipeline = pipelineOn(this.rules, new EmbeddedCounters(now));
    this.wideOpen = pipelineOn(refusingNobody(this.rules), this.peaks);
  }

  async take(entry: Entry): Promise<void> {
    const { counts, formats } = this;
    // Counted now, a stretch of old lines would all fall into one window.
    const isLate = entry.time < this.now - SECOND.ms;
    if (entry.method === "" || isLate) {
      counts[isLate ? "late" : "withoutRequest"]++;
      return;
    }
    this.from ??= entry.time;
    this.now = Math.max(this.now, entry.time);
    const call = this.reader.read(entry);
    counts.calls++;
    formats[entry.format] = (formats[entry.format] ?? 0) + 1;
    if (call.doubt !== undefined) counts[call.doubt]++;

    let refusal = beyondReplay(entry, call);
    if (refusal !== undefined) counts.asLogged++;
    // A penalty comes first, so no other limiter ever saw that call.
    if (refusal?.limiter !== "penalty") {
      const verdict = await this.pipeline.decide(call);
      if (bearsOnPeaks(call)) await this.wideOpen.decide({ ...call, findings: noFindings() });
      if (verdict.kind === "refused") refusal = verdict;
      if (call.unnamed && refusal === undefined) counts.unnamed++;
    }
    this.note(entry.time, call, refusal);
  }

  private note(time: number, { client, findings }: LoggedCall, refusal: Trip | undefined): void {
    if (refusal === undefined && findings.shadowTrip === undefined) return;
    const inShadow = refusal === undefined;
    this.counts.refused++;
    if (inShadow) this.counts.inShadow++;
    for (const each of [findings.shadowTrip, refusal]) {
      this.by.limiter.add(each?.limiter, time, each !== refusal);
      this.by.scope.add(each?.scope, time, each !== refusal);
      if (each?.limiter === "group") this.by.group.add(each.group, time, each !== refusal);
    }
    this.by.address.add(client?.group, time, inShadow);
    if (findings.caller?.kind === "consumer") this.by.consumer.add(findings.caller.consumerId, time, inShadow);
  }
}

/** A logged refusal that came of a penalty or of the look-ups, of which the log knows nothing more. */
function beyondReplay({ logged }: Entry, call: LoggedCall): Trip | undefined {
  if (stringField(logged, "verdict") !== "refused") return undefined;
  const limiter = stringField(logged, "limiter") ?? "";
  const beforeLookUp = stringField(logged, "caller") === undefined && call.route.login === undefined;
  const vetoed =
    ["wasted", "suspect"].includes(parseSubject(stringField(logged, "subject") ?? "").kind) ||
    (limiter === "auth" && beforeLookUp);
  return limiter === "penalty" || vetoed ? { limiter } : undefined;
}
