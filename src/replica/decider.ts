import { SharedDeadline } from "../base/deadline.js";
import { addressSettingsOf } from "../config/rules.js";
import type { Outcome } from "../policy/call.js";
import { outcomeOf } from "../policy/call.js";
import type { Dependencies, Rules } from "../policy/pipeline.js";
import { Pipeline } from "../policy/pipeline.js";
import type { ReadCall } from "../request/call-reader.js";
import { CallReader } from "../request/call-reader.js";
import { Certificates } from "../request/certificates.js";
import { ClientAddresses, type HeaderReadings } from "../request/client-address.js";
import type { HttpRequest } from "../request/http-request.js";
import { RouteTable } from "../request/routes/route-table.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { CallMetadata } from "../telemetry/tracer.js";
import type { ActiveConfig } from "./active-config.js";
import type { Decision, Style } from "./decision.js";
import { decisionOn, PASS, undecided } from "./decision.js";
import type { DryRun } from "./dry-run.js";
import { dryRun } from "./dry-run.js";
import type { Reporter } from "./reporter.js";

/** All that follows from one version of the settings and routes. A call keeps the one that it began with. */
interface Policy extends Style {
  readonly rules: Rules;
  readonly addresses: ClientAddresses;
  readonly reader: CallReader;
  readonly pipeline: Pipeline;
}

export interface Explanation extends DryRun {
  readonly mode: Rules["mode"];
  readonly call: ReadCall;
  /** What would be done with the request now, in the mode that is in force. */
  readonly decision: Decision;
  readonly outcome: Outcome;
}

/** Envoy waits 2 s. Each store call has its own timeout, but a request can make several. */
const ANSWER_WITHIN_MS = 1500;

/** Decides what is done with a request. */
export class Decider {
  private policy: Policy;
  private readonly deadline = new SharedDeadline(
    ANSWER_WITHIN_MS,
    `Redis and OBP together took ${ANSWER_WITHIN_MS} ms`,
  );

  constructor(
    private readonly config: ActiveConfig,
    private readonly dependencies: Dependencies,
    private readonly reporter: Reporter,
    private readonly metrics: Metrics,
  ) {
    this.policy = this.buildPolicy();
    config.onChange(() => {
      this.policy = this.buildPolicy();
    });
  }

  /**
   * Never rejects: to Envoy an error is an outage, and it would retry or refuse by its own rules. Only TracedDecider
   * reads the metadata.
   */
  async decide(request: HttpRequest, _metadata?: CallMetadata): Promise<Decision> {
    const { policy } = this;
    if (policy.mode === "off") return PASS;
    const startedAt = performance.now();
    let call: ReadCall | undefined;
    try {
      call = policy.reader.classify(request);
      const verdict = await this.deadline.race(policy.pipeline.decide(call));
      if (call.oversized !== undefined && verdict.kind === "allowed") this.metrics.oversized[call.oversized]++;
      else this.reporter.decided(call, verdict, performance.now() - startedAt);
      return decisionOn(call, verdict, request, policy);
    } catch (error) {
      const pass = this.failOpen(error);
      return call === undefined ? pass : undecided(call, policy);
    }
  }

  /** For a request that could not be read or decided. */
  failOpen(error: unknown): Decision {
    this.reporter.onError(error);
    return PASS;
  }

  /** What the request would meet, perhaps as a Consumer's whose credential is not at hand. It counts nothing. */
  async explain(request: HttpRequest, consumerId?: string): Promise<Explanation> {
    const { policy } = this;
    const call = policy.reader.read(request);
    if (consumerId !== undefined) call.findings.caller = { kind: "consumer", consumerId };
    const trial = await dryRun(call, policy.rules, this.dependencies);
    const decision = decisionOn(call, trial.verdict, request, policy);
    const served = policy.mode === "off" ? "allowed" : outcomeOf(call, trial.verdict);
    return { ...trial, mode: policy.mode, call, decision, outcome: decision.denial === undefined ? served : "refused" };
  }

  /** Since the last reload. */
  get addressReadings(): HeaderReadings {
    return this.policy.addresses.readings;
  }

  private buildPolicy(): Policy {
    const { settings, routes, scopes, groups } = this.config.current;
    const { rules } = this.config;
    const { ignoredHeaders } = this.metrics;
    this.metrics.addSeries([...scopes.keys()], [...groups.keys()]);
    const addresses = new ClientAddresses(addressSettingsOf(settings), () => ignoredHeaders.forwarded_address++);
    const reader = new CallReader(
      new RouteTable(routes),
      addresses,
      new Certificates(settings["trust.certificate.peers"], () => ignoredHeaders.certificate++),
      settings.berlin_group_v1_3_alias_path,
    );
    return {
      rules,
      mode: rules.mode,
      addresses,
      reader,
      pipeline: new Pipeline(rules, this.dependencies),
      ietfHeaders: settings["headers.ietf"],
    };
  }
}
