import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { localEnvoyConfig } from "../src/demo/envoy-config.js";
import { EnvoyProcess } from "../src/demo/envoy-process.js";
import { freePort } from "../test/harness/processes.js";
import { findEnvoy } from "../test/harness/programs.js";
import { clusterOfOne } from "../test/harness/redis-groups.js";
import { RedisServer } from "../test/harness/servers.js";
import { directSender, envoySender } from "./load.js";
import { CORES, cpuMicros, pin } from "./machine.js";

/** One contender, running one workload on a Redis of its own. */
export class Entrant {
  totals = { calls: 0, allowed: 0, errors: 0 };
  senders = {};
  sent = 0;
  abandoned = 0;

  async start(contender, workload, mongo) {
    Object.assign(this, { name: contender.name, isPeer: contender.isPeer, workload });
    this.redisServer = await (workload.cluster ? clusterOfOne() : new RedisServer().start());
    this.redis = new Redis(this.redisServer.url);
    const stores = { redis: this.redis, redisUrl: this.redisServer.url, mongoUrl: `${mongo.url}/${randomUUID()}` };
    this.running = await contender.start(workload, stores);
    this.pids = [this.running.child.process.pid, this.redisServer.child.process.pid];
    for (const pid of this.pids) pin(pid, CORES.measured);
    return this;
  }

  /** Runs `load` over `via`, and adds the CPU that each decision cost. */
  async measure(via, load) {
    this.senders[via] ??=
      via === "direct" ? directSender(this.running) : envoySender(await this.startEnvoy(), this.running);
    const { send } = this.senders[via];
    const pids = via === "envoy" ? [...this.pids, this.envoy.child.pid] : this.pids;
    const before = pids.map(cpuMicros);
    const results = await load(() => send(this.sent++));
    const [service, redis, envoy] = pids.map((pid, at) => (cpuMicros(pid) - before[at]) / results.calls);
    for (const name of Object.keys(this.totals)) this.totals[name] += results[name];
    return { ...results, service, redis, envoy, cpu: service + redis, perSecond: results.calls / results.seconds };
  }

  /** From now on, it is sent these. */
  async send(requests) {
    await this.senders.direct?.close();
    this.senders = {};
    this.running.requests = requests;
  }

  /** What makes the figures so far worthless, if anything does. */
  async faults() {
    const { calls, allowed, errors } = this.totals;
    const allows = this.workload.allows?.(calls) ?? calls;
    // Calls with no limit are counted a moment later.
    let counted = await this.running.counted();
    for (let tries = 0; counted < allowed && tries < 3; tries++) counted = await sleep(100).then(this.running.counted);
    const envoyErrors = this.running.envoyErrors && (await this.envoy?.stat(this.running.envoyErrors));
    const failOpens = (await this.running.failOpens()) + (envoyErrors ?? 0);
    // Under a flood the peers admit, or count, more than the limit. The exactness table shows by how much.
    const excused = this.isPeer && allows < calls && allowed >= allows;
    // wrk leaves with its last calls unanswered.
    const miscounted = counted < allowed || counted > allowed + this.abandoned;
    return [
      errors > 0 && `${errors} errors`,
      failOpens > 0 && `${failOpens} fail-opens`,
      !excused && allowed !== allows && `${allowed} of ${calls} calls allowed`,
      !excused && miscounted && `${counted} of ${allowed} calls counted`,
    ].filter(Boolean);
  }

  /** The shipped config. Envoy also stands in for OBP, on a second listener, so that the upstream costs little. */
  async startEnvoy() {
    const port = await freePort();
    const address = { host: "127.0.0.1", port: this.running.port };
    const limiters = [this.running.limiter?.addresses ?? { grpc: address, management: address }];
    const config = localEnvoyConfig({ port: 0, limiters, obpUrl: `http://127.0.0.1:${port}` });
    this.running.editEnvoy?.(config);
    config.static_resources.listeners.push(upstreamOn(port));
    this.envoy = new EnvoyProcess(await findEnvoy(), config);
    await this.envoy.listening(AbortSignal.timeout(30_000));
    return this.envoy.port;
  }

  async stop() {
    for (const sender of Object.values(this.senders)) await sender.close();
    this.redis.disconnect();
    await Promise.all([this.envoy?.stop(), this.running.stop(), this.redisServer.stop()]);
  }
}

function upstreamOn(port) {
  const type = (name) => ({ "@type": `type.googleapis.com/envoy.extensions.filters.${name}` });
  const routes = [{ match: { prefix: "/" }, direct_response: { status: 200, body: { inline_string: "{}" } } }];
  const manager = {
    ...type("network.http_connection_manager.v3.HttpConnectionManager"),
    stat_prefix: "upstream",
    generate_request_id: false,
    route_config: { virtual_hosts: [{ name: "upstream", domains: ["*"], routes }] },
    http_filters: [{ name: "router", typed_config: type("http.router.v3.Router") }],
  };
  return {
    name: "upstream",
    address: { socket_address: { address: "127.0.0.1", port_value: port } },
    filter_chains: [{ filters: [{ name: "manager", typed_config: manager }] }],
  };
}
