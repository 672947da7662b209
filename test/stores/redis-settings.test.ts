import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { newCertificate } from "../harness/certificates.js";
import { folderWith } from "../harness/files.js";
import { FREE_PORTS, Limiter } from "../harness/limiter.js";
import { freePort } from "../harness/processes.js";
import { ClusterGroup, clusterOfOne } from "../harness/redis-groups.js";
import { RedisServer } from "../harness/servers.js";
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
  ["a database that does not exist", "redis.url: ERR DB index", single, ({ url }) => ({ url: `${url}/99` })],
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
