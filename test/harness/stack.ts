import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { MongoClient } from "mongodb";
import { stringify } from "yaml";
import { localEnvoyConfig } from "../../src/demo/envoy-config.js";
import { EnvoyProcess } from "../../src/demo/envoy-process.js";
import { SampleObp } from "../../src/demo/sample-obp/sample-obp.js";
import { V7 } from "../../src/obp/generations.js";
import { PERIODS } from "../../src/policy/periods.js";
import { send } from "./http.js";
import { FREE_PORTS, Limiter } from "./limiter.js";
import { scratchFolder, waitFor } from "./processes.js";
import { findEnvoy } from "./programs.js";

export const BANKS = "/obp/v6.0.0/banks";

let addresses = 0;
/** A loopback address that no other test in this file has used. */
export const newAddress = () => `127.${1 + (++addresses >> 7)}.0.${1 + (addresses & 127)}`;

export const recordDocument = (consumerId, limits, fields = {}) => ({
  rate_limiting_id: randomUUID(),
  consumer_id: consumerId,
  from_date: new Date("2020-01-01T00:00:00Z"),
  to_date: new Date("2100-01-01T00:00:00Z"),
  ...Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}_call_limit`, limits[name] ?? -1])),
  ...fields,
});

/** Real Envoy before the sample OBP, with replicas of the limiter on real Redis and MongoDB. */
export class Stack {
  obp = new SampleObp();
  folder = scratchFolder();
  configFile = join(this.folder, "limiter.yaml");
  accessLogFile = join(this.folder, "access.log");
  name = `test-${randomUUID()}`;
  limiters = [];
  /** Every request that reached OBP. */
  seen = [];
  /** Lets a test slow, break or answer for OBP. */
  intercept = undefined;

  /**
   * `prepare` runs before the limiters start, and may return more settings. `editEnvoy` changes Envoy's config.
   * `ready: false` does not wait for the limiters to be ready.
   */
  async start({
    redisUrl,
    mongoUrl,
    settings = {},
    replicas = 1,
    prepare,
    editEnvoy,
    ready = true,
    ...processOptions
  }) {
    this.processOptions = processOptions;
    this.obp.intercept = async (request, response) => {
      this.seen.push(request);
      return this.intercept?.(request, response);
    };
    await this.obp.start();
    this.directory = this.obp.directory;
    this.user = this.directory.addUser("user");
    this.redis = new Redis(redisUrl, { lazyConnect: true }).on("error", () => {});
    this.mongo = new MongoClient(`${mongoUrl}/${this.name}`);
    this.records = this.mongo.db().collection("rate_limits");
    this.baseSettings = {
      "obp.url": this.obp.url,
      "obp.sync.enabled": false,
      "trust.proxy.enabled": false,
      "redis.url": redisUrl,
      "redis.key_prefix": `${this.name}:`,
      "mongodb.url": `${mongoUrl}/${this.name}`,
      ...FREE_PORTS,
      ...settings,
      ...(await prepare?.(this)),
    };
    writeFileSync(this.configFile, stringify(this.baseSettings));
    await Promise.all(Array.from({ length: replicas }, () => this.addLimiter()));
    [this.limiter] = this.limiters;
    if (ready) await Promise.all(this.limiters.map((limiter) => limiter.ready()));

    const limiters = this.limiters.map(({ addresses }) => addresses);
    const config = localEnvoyConfig({
      port: 0,
      limiters,
      obpUrl: this.obp.url,
      obpGrpcPort: this.obp.grpcPort,
      accessLog: this.accessLogFile,
    });
    editEnvoy?.(config, this);
    this.envoy = new EnvoyProcess(await findEnvoy(), config, [
      "--file-flush-interval-msec",
      "100",
      "--drain-strategy",
      "immediate",
    ]);
    await this.envoy.listening(AbortSignal.timeout(30_000));
    if (ready) await this.healthyReplicas(replicas);
    return this;
  }

  async addLimiter(env = {}) {
    const limiter = new Limiter();
    this.limiters.push(limiter);
    return limiter.start(this.configFile, { ...this.processOptions, env: { ...this.processOptions.env, ...env } });
  }

  /** A new replica where Envoy expects one that has ended. */
  replaceLimiter({ listening }) {
    return this.addLimiter({ LIMITER_GRPC_LISTEN: listening.grpc, LIMITER_MANAGEMENT_LISTEN: listening.management });
  }

  healthyReplicas(count) {
    const healthy = (cluster) => this.envoy.stat(`cluster.${cluster}.membership_healthy`);
    return waitFor(
      `${count} healthy replicas`,
      async () => (await healthy("limiter")) === count && (await healthy("limiter_management")) === count,
    );
  }

  /** The lines of Envoy's access log, once there are `count` of them. */
  async accessLog(count) {
    const lines = () => readFileSync(this.accessLogFile, "utf8").split("\n").slice(0, -1);
    await waitFor(`${count} lines of access log`, () => lines().length >= count);
    return lines().map((line) => JSON.parse(line));
  }

  call(path = BANKS, options = {}) {
    return send(this.envoy.port, path, options);
  }

  /** A new Consumer with a Direct Login token. */
  consumer(name) {
    const consumer = this.directory.addConsumer(randomUUID(), name);
    const token = this.directory.addToken({ consumer, user: this.user });
    const headers = { DirectLogin: `token=${token}` };
    return { ...consumer, token, headers, call: (options) => this.call(BANKS, { headers, ...options }) };
  }

  /** A new Consumer, with a record in MongoDB for each set of limits. */
  async consumerWith(...limits) {
    const consumer = this.consumer();
    await this.records.insertMany(limits.map((each) => recordDocument(consumer.id, each)));
    return consumer;
  }

  /** Calls OBP's API as a user with these Roles. `request` is as in "GET v6.0.0/banks". */
  userWith(roles, consumer = this.directory.addConsumer(randomUUID())) {
    const token = this.directory.addToken({ consumer, user: this.directory.addUser(randomUUID(), roles) });
    return (request, body, options) => {
      const [method, path] = request.split(" ");
      return this.call(`/obp/${path}`, { method, body, headers: { DirectLogin: `token=${token}` }, ...options });
    };
  }

  /** The settings of a Direct Login that may read OBP's records. */
  syncSettings(roles = ["CanReadCallLimits"]) {
    const { name, password } = this.directory.addUser("sync", roles);
    return {
      "obp.sync.enabled": true,
      "obp.sync.interval_seconds": 1,
      "obp.sync.username": name,
      "obp.sync.password": password,
      "obp.sync.consumer_key": this.directory.addConsumer("sync").key,
    };
  }

  /** Replaces the settings of the last call, and resolves once every replica has them. */
  async configure(settings) {
    const before = this.limiters.map((limiter) => limiter.events("reloaded").length);
    writeFileSync(this.configFile, stringify({ ...this.baseSettings, ...settings }));
    for (const limiter of this.limiters) limiter.child.process.kill("SIGHUP");
    await waitFor("a reload", () =>
      this.limiters.every((limiter, at) => limiter.events("reloaded").length > before[at]),
    );
  }

  /** A subject's counts by period, read from Redis in the documented format. */
  async counters(subject) {
    await waitFor(
      "the replicas to count what they have answered",
      async () => (await this.metric("uncounted_calls")) === 0,
    );
    const state = await this.redis.getBuffer(`${this.name}:count:${subject}`);
    return state && Object.fromEntries(PERIODS.map(({ name, index }) => [name, state.readUIntLE(index * 12, 6)]));
  }

  lookUps(containing = "") {
    const mentions = ({ headers }) => headers.some(([, value]) => value.includes(containing));
    return this.seen.filter((request) => request.url === V7.identityPath && mentions(request));
  }

  events(name) {
    return this.limiters.flatMap((limiter) => limiter.events(name));
  }

  async metric(prefix) {
    const running = this.limiters.filter((limiter) => !limiter.child.hasExited);
    return (await Promise.all(running.map((limiter) => limiter.metric(prefix)))).reduce((a, b) => a + b, 0);
  }

  async failOpens() {
    return { ours: await this.metric("fail_opens_total"), envoys: await this.envoy.stat("http.obp.ext_authz.error") };
  }

  async stop() {
    this.redis?.disconnect();
    await Promise.all([this.envoy?.stop(), ...this.limiters.map((limiter) => limiter.stop()), this.mongo?.close()]);
    await this.obp.stop();
  }
}
