import { SharedDeadline } from "../base/deadline.js";
import { addressSettingsOf } from "../config/rules.js";
import type { Dependencies, Rules } from "../policy/pipeline.js";
import { Pipeline } from "../policy/pipeline.js";
import type { ReadCall } from "../request/call-reader.js";
import { CallReader } from "../request/call-reader.js";
import { Certificates } from "../request/certificates.js";
import { ClientAddresses, type HeaderReadings } from "../request/client-address.js";
import type { HttpRequest } from "../request/http-request.js";
import { RouteTable } from "../request/routes/route-table.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { ActiveConfig } from "./active-config.js";
import type { Decision } from "./decision.js";
import { allowance, denial, observation, oversizedDenial, PASS, undecided } from "./decision.js";
import type { Explanation } from "./explain.js";
import { explain } from "./explain.js";
import { limitHeaders } from "./limit-headers.js";
import type { Reporter } from "./reporter.js";

/** All that follows from one version of the settings and routes. A call keeps the one that it began with. */
interface Policy {
  readonly rules: Rules;
  readonly addresses: ClientAddresses;
  readonly reader: CallReader;
  readonly pipeline: Pipeline;
  readonly ietfHeaders: boolean;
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

  /** Never rejects: to Envoy an error is an outage, and it would retry or refuse by its own rules. */
  async decide(request: HttpRequest): Promise<Decision> {
    const { rules, reader, pipeline, ietfHeaders } = this.policy;
    const { mode } = rules;
    if (mode === "off") return PASS;
    const startedAt = performance.now();
    let call: ReadCall | undefined;
    try {
      call = reader.classify(request);
      const verdict = await this.deadline.race(pipeline.decide(call));
      if (call.oversized !== undefined && verdict.kind === "allowed") {
        this.metrics.oversized[call.oversized]++;
        return mode === "shadow" ? PASS : oversizedDenial(call.oversized);
      }
      this.reporter.decided(call, verdict, performance.now() - startedAt);
      if (verdict.kind === "refused") return denial(call, verdict, limitHeaders(verdict, ietfHeaders), request);
      return mode === "shadow"
        ? observation(call, verdict)
        : allowance(call, verdict, limitHeaders(verdict, ietfHeaders));
    } catch (error) {
      const pass = this.failOpen(error);
      if (call === undefined || mode === "shadow") return pass;
      if (call.oversized !== undefined) return oversizedDenial(call.oversized);
      return undecided(call);
    }
  }

  /** For a request that could not be read or decided. */
  failOpen(error: unknown): Decision {
    this.reporter.onError(error);
    return PASS;
  }

  /** What the request would meet. It counts nothing. */
  explain(request: HttpRequest): Promise<Explanation> {
    return explain(this.policy.reader.read(request), this.policy.rules, this.dependencies);
  }

  /** Since the last reload. */
  get addressReadings(): HeaderReadings {
    return this.policy.addresses.readings;
  }

  private buildPolicy(): Policy {
    const { settings, routes, scopes } = this.config.current;
    const { rules } = this.config;
    const { ignoredHeaders } = this.metrics;
    this.metrics.addScopes(scopes.keys());
    const addresses = new ClientAddresses(addressSettingsOf(settings), () => ignoredHeaders.forwarded_address++);
    const reader = new CallReader(
      new RouteTable(routes),
      addresses,
      new Certificates(settings["trust.certificate.peers"], () => ignoredHeaders.certificate++),
      settings.berlin_group_v1_3_alias_path,
    );
    return {
      rules,
      addresses,
      reader,
      pipeline: new Pipeline(rules, this.dependencies),
      ietfHeaders: settings["headers.ietf"],
    };
  }
}
