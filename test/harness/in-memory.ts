import { pino } from "pino";
import { onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { Outage } from "../../src/base/outage.js";
import { loadConfig } from "../../src/config/config.js";
import { ObpGeneration, V6, V7 } from "../../src/obp/generations.js";
import { IdentityEndpoint } from "../../src/obp/identities/identity-endpoint.js";
import { KnownIdentities } from "../../src/obp/identities/known-identities.js";
import { OAuth2Clients } from "../../src/obp/identities/oauth2-clients.js";
import { COUNT_ONLY } from "../../src/policy/consumer-quota.js";
import { FailOpenStores } from "../../src/policy/fail-open-stores.js";
import { limitsFrom } from "../../src/policy/periods.js";
import { ActiveConfig } from "../../src/replica/active-config.js";
import { Decider } from "../../src/replica/decider.js";
import { EmbeddedCounters } from "../../src/stores/counters/embedded-counters.js";
import { EmbeddedMarks } from "../../src/stores/counters/embedded-marks.js";
import { Metrics } from "../../src/telemetry/metrics.js";

export const BANKS = "/obp/v6.0.0/banks";
export const tokenOf = (consumerId, extra = "") => ({ directlogin: `${extra}token=${consumerId}` });

const NONE = [];
const NO_FLEET = { get: async () => undefined, set: async () => {}, lock: async () => true, unlock: async () => {} };
const reply = (status, json) => ({ status, headers: [], body: Buffer.from(JSON.stringify(json)) });

/**
 * A replica's real Decider, with its stores in memory, a fake clock, and an OBP that is one function. That OBP takes
 * any token that starts with "junk" as bad, and any other as a Consumer's id.
 */
export class InMemoryReplica {
  records = new Map();
  overrides = new Map();
  penalties = new Map();
  failOpens = [];
  /** The credential headers of each look-up, as one text. */
  lookUps = [];
  lookUpMs = 0;
  /** Lets a test answer a look-up in OBP's place, with a status, a message and a Consumer's id. */
  answerWith = () => undefined;
  mostAtOnce = 0;

  constructor({ settings = {}, routes = [], generation = V7, withSession = false, at = "2027-03-10T10:20:00Z" } = {}) {
    vi.useFakeTimers({ now: new Date(at), toFake: ["Date", "performance", "setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const now = () => Date.now();
    const log = pino({ level: "silent" });
    const files = {
      "limiter.yaml": stringify({ ...settings, routes_file: "routes.yaml" }),
      "routes.yaml": stringify({ routes }),
    };
    this.config = new ActiveConfig(loadConfig({ file: "limiter.yaml", environment: {} }, (name) => files[name]));
    this.generation = generation;
    this.counters = new EmbeddedCounters(now);
    this.metrics = new Metrics();
    this.outage = new Outage("OBP", log);

    const obp = { origin: "http://obp", apiPath: (path) => path, send: (request) => this.serve(request) };
    const session = withSession
      ? { get: (path) => this.serve({ path, headers: ["DirectLogin", "token=sync"] }) }
      : undefined;
    const endpoint = new IdentityEndpoint(
      obp,
      new ObpGeneration(obp, log),
      session,
      this.outage,
      { note: () => {} },
      () => {},
    );
    this.probe = () => endpoint.probe();
    const stores = new FailOpenStores(this.counters, new EmbeddedMarks(now), () => this.failOpens.push("redis"));
    const reporter = new Proxy(
      { failedOpen: (cause) => this.failOpens.push(cause), onError: (error) => this.failOpens.push(error) },
      { get: (target, name) => target[name] ?? (() => {}) },
    );
    const dependencies = {
      stores,
      penalties: { on: (address) => this.penalties.get(address) },
      identities: new KnownIdentities(endpoint, NO_FLEET, new OAuth2Clients([]), now),
      records: { of: (id) => this.records.get(id) ?? NONE },
      overrides: { of: (id) => this.overrides.get(id) ?? NONE },
      observer: reporter,
      now,
    };
    this.decider = new Decider(this.config, dependencies, reporter, this.metrics);
  }

  grant(consumerId, limits) {
    const record = {
      id: consumerId,
      consumerId,
      from: 0,
      to: Date.UTC(2100, 0),
      limits: limitsFrom(({ name }) => limits[name] ?? -1),
    };
    this.records.set(consumerId, [record]);
  }

  override(consumerId, limits, { group, forMs = 3_600_000 } = {}) {
    const override = {
      id: "o",
      consumerId,
      group,
      limits,
      from: Date.now(),
      until: Date.now() + forMs,
      createdAt: Date.now(),
    };
    this.overrides.set(consumerId, [...(this.overrides.get(consumerId) ?? []), override]);
  }

  penalise(range, perMinute) {
    this.penalties.set(range, { range, perMinute, createdAt: Date.now(), expiresAt: Date.now() + 3_600_000 });
  }

  request(path = BANKS, { method = "GET", headers = {}, from = "192.0.2.1", body } = {}) {
    return { method, path, headers, peer: from, peerCertificate: "", body: body && Buffer.from(body) };
  }

  /** What the client would get. The clock stands still meanwhile, unless the test moves it. */
  async call(path, options) {
    const { denial, headers, edits, logFields } = await this.decider.decide(this.request(path, options));
    const header = Object.fromEntries(headers);
    const [limit, remaining, reset] = ["limit", "remaining", "reset"].map((name) =>
      Number(header[`x-rate-limit-${name}`]),
    );
    const message = denial && JSON.parse(denial.body).message;
    return {
      status: denial?.status ?? 200,
      message,
      header,
      limit,
      remaining,
      reset,
      edits,
      log: Object.fromEntries(logFields),
    };
  }

  /** Moves the clock in small steps, letting all that is due happen. */
  async pass(ms, stepMs = Math.max(50, ms / 50)) {
    for (let left = ms; left > 0; left -= stepMs) {
      await vi.advanceTimersByTimeAsync(Math.min(stepMs, left));
      await new Promise(setImmediate);
    }
  }

  /** Moves the clock until `work` has settled. */
  async during(work) {
    let settled = false;
    const result = work.finally(() => {
      settled = true;
    });
    while (!settled) await this.pass(10);
    return result;
  }

  async count(subject, period = "month") {
    return (await this.counters.peek(subject, COUNT_ONLY)).usages.find(({ window }) => window.period.name === period)
      .count;
  }

  async serve({ path, headers }) {
    if (path === V7.identityPath && this.generation === V6) return reply(404, { message: "OBP-10404: Not found." });
    if (headers.length === 0) return reply(401, { message: "OBP-20001: Not logged in." });
    const credential = headers.join(" ");
    this.lookUps.push(credential);
    this.atOnce = (this.atOnce ?? 0) + 1;
    this.mostAtOnce = Math.max(this.mostAtOnce, this.atOnce);
    if (this.lookUpMs > 0) await new Promise((resolve) => setTimeout(resolve, this.lookUpMs));
    this.atOnce--;
    const [status, message, consumer_id] = this.answerWith(credential) ?? [];
    if (status !== undefined) return reply(status, { message, consumer_id });
    const [, token = "junk"] = /(?:token=|DAuth )([\w-]+)/.exec(credential) ?? [];
    return token.startsWith("junk")
      ? reply(401, { message: "OBP-20001: Not logged in." })
      : reply(200, { consumer_id: token });
  }
}
