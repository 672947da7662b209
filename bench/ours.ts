import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { stringify } from "yaml";
import { SampleObp } from "../src/demo/sample-obp/sample-obp.js";
import { FEED_PATH } from "../src/obp/records-feed.js";
import { PERIODS } from "../src/policy/periods.js";
import { FREE_PORTS, Limiter } from "../test/harness/limiter.js";
import { scratchFolder, waitFor } from "../test/harness/processes.js";
import { CheckAnswerSchema, CheckSchema } from "./gen/wire_pb.js";

const BALANCER = "127.0.0.2";
const AS_IN_THE_IMAGE = "--max-semi-space-size=16";
const PREFIX = "obp-limiter:";

function checkOf({ method, path, headers, body }) {
  const socket = (address, portValue) => ({ address: { socketAddress: { address, portValue } } });
  const shown = {
    ":authority": "api.bank.example",
    ":path": path,
    ":method": method,
    ":scheme": "http",
    ...headers,
    "x-forwarded-for": `${headers["x-forwarded-for"]},${BALANCER}`,
    "x-forwarded-proto": "http",
    "x-envoy-external-address": BALANCER,
  };
  const http = {
    id: "13835058055282163712",
    method,
    path,
    headers: shown,
    rawBody: body,
    host: "api.bank.example",
    scheme: "http",
    protocol: "HTTP/1.1",
  };
  const request = { time: { seconds: 1_800_000_000, nanos: 123_456_000 }, http };
  const attributes = { source: socket(BALANCER, 51_234), destination: socket("127.0.0.1", 8080), request };
  return toBinary(
    CheckSchema,
    create(CheckSchema, { attributes: { ...attributes, metadataContext: {}, routeMetadataContext: {} } }),
  );
}

/** The sample OBP shares a thread with the load, and writing out 100,000 records anew would stall the look-ups. */
function answerFeedFromMemory(obp) {
  let feed = "";
  obp.intercept = async (request) => {
    if (request.url !== FEED_PATH) return undefined;
    feed ||= JSON.stringify(obp.answer(request)[1]);
    return [200, feed];
  };
}

/** The whole product as `serve` runs it: routes, addresses, identity, records mirrored into MongoDB, default logging. */
export const ours = (node, root) => ({
  name: root === undefined ? "obp-limiter" : "baseline",
  async start(workload, { redis, redisUrl, mongoUrl }) {
    const obp = await new SampleObp().start();
    const requests = workload.requests(obp.directory);
    answerFeedFromMemory(obp);
    const sync = obp.directory.addUser("sync", ["CanReadCallLimits"]);
    const folder = scratchFolder();
    writeFileSync(join(folder, "routes.yaml"), stringify({ routes: workload.routes ?? [] }));
    const settings = {
      "obp.url": obp.url,
      "obp.sync": { username: sync.name, password: sync.password, consumer_key: obp.directory.addConsumer("sync").key },
      "redis.url": redisUrl,
      "mongodb.url": mongoUrl,
      "trust.proxy": { enabled: true, peers: ["127.0.0.0/8"] },
      // The direct load keeps its two connections.
      "grpc.max_connection_age_seconds": 86_400,
      routes_file: "routes.yaml",
      ...FREE_PORTS,
      ...workload.settings,
    };
    writeFileSync(join(folder, "limiter.yaml"), stringify(settings));
    for (const range of workload.penalties ?? []) {
      const penalty = {
        range,
        perMinute: 1,
        reason: "bench",
        createdBy: "bench",
        createdAt: 0,
        expiresAt: Date.now() + 86_400_000,
      };
      await redis.hset(`${PREFIX}penalties`, range, JSON.stringify(penalty), "revision", "1");
    }
    const limiter = await new Limiter().start(join(folder, "limiter.yaml"), {
      node,
      root,
      nodeOptions: [AS_IN_THE_IMAGE],
    });
    await waitFor(
      "the limiter to load its records",
      async () => (await limiter.probe("/readyz")).status === 200,
      400_000,
    );

    return {
      child: limiter.child,
      limiter,
      port: limiter.addresses.grpc.port,
      path: "/envoy.service.auth.v3.Authorization/Check",
      requests,
      messages: (sent) => sent.map(checkOf),
      isAllowed: (answer) => (fromBinary(CheckAnswerSchema, answer).status?.code ?? 0) === 0,
      envoyErrors: "http.obp.ext_authz.error",
      failOpens: () => limiter.metric("fail_opens_total"),
      async counted() {
        const [pattern, period] = workload.counters;
        const offset = PERIODS.find(({ name }) => name === period).index * 12;
        let total = 0;
        for await (const keys of redis.scanStream({ match: `${PREFIX}count:${pattern}`, count: 1_000_000 })) {
          for (const state of await Promise.all(keys.map((key) => redis.getBuffer(key))))
            total += state.readUIntLE(offset, 6);
        }
        return total;
      },
      stop: () => Promise.all([limiter.stop(), obp.stop()]),
    };
  },
});
