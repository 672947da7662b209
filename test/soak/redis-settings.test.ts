import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { newCertificate } from "../harness/certificates.js";
import { folderWith } from "../harness/files.js";
import { FREE_PORTS, Limiter } from "../harness/limiter.js";
import { freePort } from "../harness/processes.js";
import { ClusterGroup, clusterOfOne } from "../harness/redis-groups.js";
import { RedisServer } from "../harness/servers.js";
import { redisConnection } from "../harness/stores.js";
import { forThisTest } from "../harness/use-stack.js";

const certificate = newCertificate("redis");
const single = (...options) => forThisTest(new RedisServer()).start(...options);
const secure = (...options) => forThisTest(new RedisServer(certificate)).start(...options);
const CLUSTER = { topology: "cluster" };
const SENTINEL = { topology: "sentinel", "sentinel.name": "obp" };

async function readinessWith(redis) {
  const settings = {
    ...FREE_PORTS,
    redis,
    obp: { url: "http://127.0.0.1:0", "sync.enabled": false },
    use_consumer_limits: false,
    "trust.proxy.enabled": false,
  };
  const file = join(folderWith({ "limiter.yaml": stringify(settings) }), "limiter.yaml");
  const limiter = await forThisTest(new Limiter()).start(file, { args: ["--embedded"] });
  const readiness = await limiter.probe("/readyz");
  expect(readiness.text + limiter.child.stdout + limiter.child.stderr).not.toContain("hunter2");
  return readiness;
}

test.each([
  [
    "a wrong password",
    "redis.url: WRONGPASS",
    () => single("--requirepass", "right"),
    ({ url }) => ({ url: url.replace("//", "//:hunter2@") }),
  ],
  ["a Redis without TIME", "the limiter's scripts", () => single("--rename-command", "TIME", ""), () => ({})],
  [
    "an ACL without scripts",
    "redis.url: NOPERM",
    () => single("--user", "default", "on", "nopass", "~*", "+@all", "-@scripting"),
    () => ({}),
  ],
  ["a Cluster taken for a single Redis", "redis.topology", clusterOfOne, () => ({})],
  ["a single Redis taken for a Cluster", "redis.topology", single, () => CLUSTER],
  ["a single Redis taken for a Sentinel", "redis.topology", single, () => SENTINEL],
  ["a Sentinel taken for a single Redis", "redis.topology", () => single("--sentinel"), () => ({})],
  [
    "a Cluster that announces no address",
    "redis.topology: the Cluster announces",
    () => clusterOfOne([]),
    () => CLUSTER,
  ],
  ["a name that Sentinel does not know", "redis.sentinel.name", () => single("--sentinel"), () => SENTINEL],
  [
    "a wrong Sentinel password, beside a Sentinel that is down",
    "redis.sentinel.password",
    () => single("--sentinel", "--requirepass", "right"),
    async () => ({ ...SENTINEL, "sentinel.password": "hunter2", other_nodes: [`127.0.0.1:${await freePort()}`] }),
  ],
  ["an unknown authority", "the TLS settings: self-signed", secure, () => ({})],
  ["a Sentinel's unknown authority", "the TLS settings: self-signed", () => secure("--sentinel"), () => SENTINEL],
  [
    "a Cluster's unknown authority",
    "the TLS settings: self-signed",
    () => new ClusterGroup({ tls: certificate }).addNode(),
    () => CLUSTER,
  ],
])("%s keeps a new replica unready", async (_, cause, start, settingsFor) => {
  const redis = forThisTest(await start());
  expect(await readinessWith({ url: redis.url, ...(await settingsFor(redis)) })).toEqual({
    status: 503,
    text: expect.stringContaining(`Redis rejects ${cause}`),
  });
});

test.each([SENTINEL, CLUSTER])("a $topology that is merely down does not", async (settings) => {
  expect((await readinessWith({ url: `redis://127.0.0.1:${await freePort()}`, ...settings })).status).toBe(200);
});

test.each(["time", "hmget"])("an ACL that forbids %s is a fault in the settings", async (command) => {
  const { url } = await single("--user", "default", "on", "nopass", "~*", "+@all", `-${command}`);
  const redis = await redisConnection({ url });
  await expect(redis.check()).rejects.toThrow();
  expect(redis.settingsError).toMatch(/^Redis rejects /);
});

test("a full Redis is not", async () => {
  const redis = await redisConnection({ url: (await single("--maxmemory", "1")).url });
  await expect(redis.check()).rejects.toThrow("OOM");
  expect(redis.settingsError).toBeUndefined();
});

test("a database that does not exist keeps a new replica unready, and nothing is written to another", async () => {
  const redis = await single();
  expect(await readinessWith({ url: `${redis.url}/99` })).toEqual({
    status: 503,
    text: expect.stringContaining("Redis rejects redis.url: ERR DB index"),
  });
  await expect.poll(() => redis.call("INFO", "commandstats")).toMatch(/cmdstat_select:calls=([3-9]|\d\d)/);
  expect(await redis.call("INFO", "commandstats")).not.toMatch(/cmdstat_(eval|set|hset)/);
});

describe("TLS sends the server's name", () => {
  const tls = { cert: certificate.cert, key: certificate.key, ca: certificate.cert };
  /** Before `server`, which speaks no TLS. */
  async function tlsProxy(server) {
    const names = [];
    const proxy = createServer(tls, (client) => {
      names.push(client.servername);
      const upstream = connect(server.port, "127.0.0.1");
      pipeline(client, upstream, client, () => {});
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void proxy.close());
    await once(proxy, "listening");
    return { names, port: proxy.address().port };
  }

  test.each(["standalone", "cluster", "sentinel"])("to a %s", async (topology) => {
    const { names, port } = await tlsProxy(await single());
    await redisConnection({ url: `rediss://localhost:${port}`, topology, tls, sentinel: { name: "obp" } });
    expect(new Set(names)).toEqual(new Set(["localhost"]));
  });

  test("to the primary that a Sentinel names", async () => {
    const primary = await tlsProxy(await single());
    const sentinel = await single("--sentinel");
    await sentinel.call("SENTINEL", "MONITOR", "obp", "127.0.0.1", primary.port, 1);
    const url = `rediss://localhost:${(await tlsProxy(sentinel)).port}`;
    await (await redisConnection({ url, topology: "sentinel", tls, sentinel: { name: "obp" } })).check();
    expect(primary.names).toEqual(["localhost"]);
  });
});
