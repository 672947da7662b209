import { X509Certificate } from "node:crypto";
import { create, toBinary } from "@bufbuild/protobuf";
import { Client, credentials } from "@grpc/grpc-js";
import type { Redis } from "ioredis";
import { hasTls, listenerPems } from "../../../config/tls-files.js";
import { addressText, type ListenAddress } from "../../../config/values.js";
import { CheckRequestSchema } from "../../../gen/envoy/service/auth/v3/check_pb.js";
import { DAY } from "../../../policy/periods.js";
import type { ActiveConfig } from "../../../replica/active-config.js";
import type { Connections, Health } from "../../../replica/health.js";
import { MongoRecords } from "../../../stores/records/mongo-records.js";
import { CHECK_PATH } from "../../check/unary-adapter.js";
import { type Finding, ok, problem, warning } from "./finding.js";

/** As long as Envoy waits. */
const CHECK_TIMEOUT_MS = 2000;

const RENEW_WITHIN_DAYS = 14;

export async function checkAnswers(
  health: Health,
  { settings }: ActiveConfig,
  address: ListenAddress,
): Promise<Finding> {
  // Only Envoy may have a certificate to call it with.
  const secure = hasTls(settings, "grpc");
  if (!secure) await callCheck(address);
  const [waitingFor] = health.waitingFor();
  if (waitingFor !== undefined) return problem(`the replica is not ready: ${waitingFor}`, "mend that cause");
  if (!secure) return ok(`it answers on ${addressText(address)}`);
  const expiry = new Date(new X509Certificate(listenerPems(settings).cert ?? "").validTo);
  const detail = `it listens on ${addressText(address)}, with a certificate valid until ${expiry.toISOString()}`;
  const daysLeft = (expiry.getTime() - Date.now()) / DAY.ms;
  return daysLeft > RENEW_WITHIN_DAYS ? ok(detail) : (daysLeft > 0 ? warning : problem)(detail, "renew tls.cert_file");
}

async function callCheck(address: ListenAddress): Promise<void> {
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
}

export async function redisKeepsData({ redis }: Connections): Promise<Finding> {
  if (redis === undefined)
    return warning("counters and penalties are embedded in this replica", "set redis.url before you run a second");
  await redis.check();
  const shards = await Promise.all(redis.shardKeys().map((key) => redis.run(key, (_, primary) => faultsOf(primary))));
  const faults = [...new Map(shards.flat().map((fault) => [fault.detail, fault])).values()];
  if (faults.length === 0) return ok("it evicts nothing, and keeps an append-only file");
  return (faults.some(({ result }) => result === "problem") ? problem : warning)(
    faults.map(({ detail }) => detail).join("; "),
    [...new Set(faults.map(({ fix }) => fix))].join("; "),
  );
}

async function faultsOf(shard: Redis): Promise<Finding[]> {
  // Managed services often forbid CONFIG, and so does the ACL that the docs give.
  const [info, save] = await Promise.all([shard.info(), shard.config("GET", "save").catch(() => undefined)]);
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
  const faults: Finding[] = [];
  const policy = field("maxmemory_policy") ?? "noeviction";
  if (field("maxmemory") !== "0" && policy !== "noeviction") {
    const detail = `with maxmemory-policy ${policy}, a full Redis forgets counters and penalties in silence`;
    faults.push(problem(detail, "set maxmemory-policy noeviction"));
  }
  if (field("aof_enabled") === "1") return faults;
  const takesSnapshots = save ? Object.values(save).at(-1) !== "" : Number(field("rdb_last_bgsave_time_sec")) >= 0;
  const fix = "set appendonly yes, on a disk that outlives Redis";
  const persistence = takesSnapshots
    ? warning("it keeps only snapshots, so a crash forgets what was counted since the last", fix)
    : problem("it does not persist its data, so a restart forgets every count, the month's too", fix);
  return [...faults, persistence];
}

export async function mongoIndexes({ records: { store } }: Connections): Promise<Finding> {
  if (!(store instanceof MongoRecords))
    return warning("records are embedded in this replica, so there can be no local ones", "set mongodb.url");
  const missing = await store.unindexedFields();
  if (missing.length === 0) return ok("rate_limits has its indexes");
  const commands = missing.map((field) => `db.rate_limits.createIndex({ ${field}: 1 })`);
  return warning(`rate_limits has no index on ${missing.join(" or ")}`, `run ${commands.join("; ")}`);
}
