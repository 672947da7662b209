// The peers, each with the settings that suit it best among those that return headers and count in Redis.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { stringify } from "yaml";
import { PERIODS, WEEK } from "../src/policy/periods.js";
import { Child, freePort, scratchFolder, waitFor } from "../test/harness/processes.js";
import { RateLimitAnswerSchema, RateLimitSchema } from "./gen/wire_pb.js";

export const ratelimit = (binary) => ({
  name: "ratelimit",
  isPeer: true,
  async start(workload, { redis, redisUrl }) {
    const folder = scratchFolder();
    mkdirSync(join(folder, "ratelimit/config"), { recursive: true });
    const descriptors = [[undefined, workload.limits], ...Object.entries(workload.otherLimits ?? {})].flatMap(
      ([value, limits]) =>
        PERIODS.map(({ name }) => ({
          key: name,
          value,
          rate_limit: name in limits ? { unit: name, requests_per_unit: limits[name] } : { unlimited: true },
        })),
    );
    writeFileSync(join(folder, "ratelimit/config/obp.yaml"), stringify({ domain: "obp", descriptors }));
    const port = await freePort();
    const env = {
      ...{ HOST: "127.0.0.1", GRPC_HOST: "127.0.0.1", DEBUG_HOST: "127.0.0.1" },
      ...{ GRPC_PORT: port, PORT: await freePort(), DEBUG_PORT: await freePort() },
      ...{ RUNTIME_ROOT: folder, RUNTIME_SUBDIRECTORY: "ratelimit", RUNTIME_WATCH_ROOT: false },
      ...{ REDIS_SOCKET_TYPE: "tcp", REDIS_URL: new URL(redisUrl).host, REDIS_POOL_SIZE: 2 },
      ...{ USE_STATSD: false, DISABLE_STATS: true, LOG_LEVEL: "error", LIMIT_RESPONSE_HEADERS_ENABLED: true },
      ...{ GOMAXPROCS: 1, GOGC: 800 },
      // It refuses from memory too.
      ...(workload.otherLimits && { LOCAL_CACHE_SIZE_IN_BYTES: 10_000_000 }),
    };
    return running(
      new Child(binary, [], { env }),
      port,
      workload,
      redis,
      PERIODS.map(({ name }) => name),
    );
  },
});

export const limitador = (binary) => ({
  name: "Limitador",
  isPeer: true,
  hasOneLimit: true,
  async start(workload, { redis, redisUrl }) {
    // With an id, its keys are short.
    const limits = PERIODS.map(({ name, ms }) => ({
      ...{ id: name, namespace: "obp", seconds: ms / 1000, max_value: workload.limits[name] },
      ...{ conditions: [], variables: ["descriptors[0].c"] },
    }));
    const file = join(scratchFolder(), "limits.yaml");
    writeFileSync(file, stringify(limits));
    const port = await freePort();
    const listen = ["-b", "127.0.0.1", "-p", port, "-B", "127.0.0.1", "-P", await freePort()];
    const child = new Child(binary, [...listen, "--rate-limit-headers", "DRAFT_VERSION_03", file, "redis", redisUrl], {
      env: {},
    });
    return running(child, port, workload, redis, ["c"]);
  },
});

async function running(child, port, workload, redis, descriptorKeys) {
  await waitFor(`${child.process.spawnfile} to listen`, async () => {
    if (child.hasExited) throw new Error(`${child.process.spawnfile} exited: ${child.stderr}`);
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(
      () => socket.destroy(),
      () => false,
    );
  });
  const messageFor = (value) => {
    const descriptors = descriptorKeys.map((key) => ({ entries: [{ key, value }] }));
    return toBinary(RateLimitSchema, create(RateLimitSchema, { domain: "obp", hitsAddend: 1, descriptors }));
  };
  return {
    child,
    port,
    path: "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
    requests: workload.keys.map((key) => ({
      method: "GET",
      path: "/obp/v6.0.0/banks",
      headers: { "x-consumer": key },
    })),
    messages: () => workload.keys.map(messageFor),
    isAllowed: (answer) => fromBinary(RateLimitAnswerSchema, answer).overallCode === 1,
    editEnvoy: (config) => askAsRateLimitService(config, descriptorKeys),
    failOpens: async () => 0,
    /** The month's counters are those that outlive a week. */
    async counted() {
      const keys = await redis.keysBuffer("*");
      const rows = await redis
        .pipeline(
          keys.flatMap((key) => [
            ["pttl", key],
            ["get", key],
          ]),
        )
        .exec();
      return keys.reduce(
        (total, _, at) => total + (rows[2 * at][1] > WEEK.ms + 3_600_000 ? Number(rows[2 * at + 1][1]) : 0),
        0,
      );
    },
    stop: () => child.stop(),
  };
}

/** A peer pays for none of our filters, routes, health checks or runtime layer. */
function askAsRateLimitService(config, descriptorKeys) {
  const manager = config.static_resources.listeners[0].filter_chains[0].filters[0].typed_config;
  const filter = {
    name: "envoy.filters.http.ratelimit",
    typed_config: {
      "@type": "type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit",
      domain: "obp",
      timeout: "2s",
      // So that a failure shows as an error.
      failure_mode_deny: true,
      rate_limit_service: {
        transport_api_version: "V3",
        grpc_service: { envoy_grpc: { cluster_name: "limiter", skip_envoy_headers: true } },
      },
    },
  };
  const rate_limits = descriptorKeys.map((key) => ({
    actions: [{ request_headers: { header_name: "x-consumer", descriptor_key: key } }],
  }));
  const routes = [{ match: { prefix: "/" }, route: { cluster: "obp", rate_limits } }];
  const router = manager.http_filters.at(-1);
  manager.http_filters = [filter, router];
  manager.route_config = { virtual_hosts: [{ name: "obp", domains: ["*"], routes }] };
  manager.local_reply_config = undefined;
  config.layered_runtime = undefined;
  for (const cluster of config.static_resources.clusters) cluster.health_checks = undefined;
}
