import { create, toBinary } from "@bufbuild/protobuf";
import { Client, credentials } from "@grpc/grpc-js";
import { addressText, type ListenAddress } from "../config/values.js";
import { CHECK_PATH } from "../envoy/unary-adapter.js";
import { CheckRequestSchema } from "../gen/envoy/service/auth/v3/check_pb.js";
import { MongoRecords } from "../records/mongo-records.js";
import type { Replica } from "../service/replica.js";
import { type Outcome, ok, problem, warning } from "./outcome.js";

/** As long as Envoy waits. */
const CHECK_TIMEOUT_MS = 2000;

export async function checkAnswers(replica: Replica, address: ListenAddress): Promise<Outcome> {
  // A route that is never counted.
  const http = { method: "OPTIONS", path: "/obp/v7.0.0/management/ip-penalties" };
  const message = toBinary(CheckRequestSchema, create(CheckRequestSchema, { attributes: { request: { http } } }));
  const client = new Client(addressText(address), credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  const asIs = (bytes: Buffer): Buffer => bytes;
  await new Promise((resolve, reject) => {
    const options = { deadline: Date.now() + CHECK_TIMEOUT_MS };
    client.makeUnaryRequest(CHECK_PATH, asIs, asIs, Buffer.from(message), options, (error) =>
      error ? reject(error) : resolve(undefined),
    );
  }).finally(() => client.close());
  const [waitingFor] = replica.waitingFor();
  if (waitingFor !== undefined)
    return problem(`it answers, but the replica is not ready: ${waitingFor}`, "mend that cause");
  return ok(`it answers on ${addressText(address)}`);
}

export async function redisEviction({ stores: { redis } }: Replica): Promise<Outcome> {
  if (redis === undefined)
    return warning("counters and penalties are embedded in this replica", "set redis.url before you run a second");
  await redis.checkRecovery();
  // Managed services often forbid CONFIG.
  const info = await redis.run((client) => client.info("memory"));
  const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1];
  if (policy === "noeviction") return ok("it evicts nothing");
  if (/^maxmemory:0\b/m.test(info)) return ok("it has no maxmemory, so it evicts nothing");
  return problem(
    `with maxmemory-policy ${policy}, a full Redis forgets counters and penalties in silence`,
    "set maxmemory-policy noeviction",
  );
}

export async function mongoIndexes({ records: { store } }: Replica): Promise<Outcome> {
  if (!(store instanceof MongoRecords))
    return warning("records are embedded in this replica, so there can be no local ones", "set mongodb.url");
  const missing = await store.unindexedFields();
  if (missing.length === 0) return ok("rate_limits has its indexes");
  const commands = missing.map((field) => `db.rate_limits.createIndex({ ${field}: 1 })`);
  return warning(`rate_limits has no index on ${missing.join(" or ")}`, `run ${commands.join("; ")}`);
}
