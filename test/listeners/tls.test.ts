import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { connect as connectTls } from "node:tls";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { ADMIN_ROLES } from "../../src/demo/sample-obp/showcase.js";
import { newCertificate } from "../harness/certificates.js";
import { runCliWith } from "../harness/files.js";
import { send } from "../harness/http.js";
import { ROOT, runCli } from "../harness/limiter.js";
import { ClusterGroup, SentinelGroup } from "../harness/redis-groups.js";
import { relayTo } from "../harness/relay.js";
import { RedisServer } from "../harness/servers.js";
import { forThisTest, NO_FAIL_OPENS, startStack } from "../harness/use-stack.js";

const [front, limiter, envoy, obp, stranger] = ["front", "limiter", "envoy", "obp", "stranger"].map((name) =>
  newCertificate(name),
);

/** The shipped example, with this test's files. */
function example() {
  const files = {
    "server.crt": front.certFile,
    "server.key": front.keyFile,
    "client.crt": envoy.certFile,
    "client.key": envoy.keyFile,
    "limiter-ca.crt": limiter.certFile,
    "obp-ca.crt": obp.certFile,
  };
  return parse(
    readFileSync(`${ROOT}envoy/tls.yaml`, "utf8").replace(/\/etc\/envoy\/tls\/(\S+)/g, (_, name) => files[name]),
  );
}

const tlsBefore = ({ url }) => relayTo(() => new URL(url).port, obp);

test("with TLS on every hop, only Envoy can call Check, and a renewed certificate needs no restart", async () => {
  const served = newCertificate("to be overwritten");
  const install = (from) => ["keyFile", "certFile"].map((file) => copyFileSync(from[file], served[file]));
  install(limiter);
  let obpPort;
  const stack = await startStack({
    settings: {
      "tls.cert_file": served.certFile,
      "tls.key_file": served.keyFile,
      "tls.client_ca_file": envoy.certFile,
      rate_limiting_per_day: 50,
    },
    async prepare(stack) {
      obpPort = await tlsBefore(stack.obp);
      return {
        ...stack.syncSettings(ADMIN_ROLES),
        "obp.url": `https://127.0.0.1:${obpPort}`,
        "obp.ca_file": obp.certFile,
      };
    },
    editEnvoy({ static_resources: { listeners, clusters } }) {
      const { from_clients, to_limiter, to_obp } = example();
      listeners[0].filter_chains[0].transport_socket = from_clients;
      for (const cluster of clusters.filter(({ load_assignment }) => load_assignment))
        cluster.transport_socket = cluster.name.startsWith("limiter") ? to_limiter : to_obp;
      clusters.find(
        ({ name }) => name === "obp",
      ).load_assignment.endpoints[0].lb_endpoints[0].endpoint.address.socket_address.port_value = obpPort;
    },
  });
  const tls = { ca: front.cert };
  const { call, id } = stack.consumer();
  expect(await call({ tls })).toMatchObject({ status: 200, remaining: 49 });
  const counters = await stack.userWith(ADMIN_ROLES)(`GET v6.0.0/management/consumers/${id}/call-counters`, undefined, {
    tls,
  });
  expect(counters.json.per_day.calls_made).toBe(1);

  const { addresses, listening } = stack.limiter;
  const metricsPort = Number(listening.metrics.split(":")[1]);
  expect((await send(metricsPort, "/metrics", { tls: { ca: limiter.cert } })).body).not.toMatch(
    /fail_opens_total\S+ [1-9]/,
  );
  expect(await stack.envoy.stat("http.obp.ext_authz.error")).toBe(0);
  await expect(send(metricsPort, "/metrics")).rejects.toThrow();
  const health = ({ cert, key }) => {
    const session = connectHttp2(`https://${listening.grpc}`, { ca: limiter.cert, cert, key }).on("error", () => {});
    const stream = session.request({
      ":method": "POST",
      ":path": "/grpc.health.v1.Health/Check",
      "content-type": "application/json",
    });
    return stream
      .end("{}")
      .toArray()
      .then(String, () => "")
      .finally(() => session.destroy());
  };
  expect(await Promise.all([envoy, stranger, {}].map(health))).toEqual(['{"status":"SERVING"}', "", ""]);
  await expect(send(addresses.management.port, "/readyz", { tls: { ca: limiter.cert } })).rejects.toThrow();

  const url = `https://${listening.operator}`;
  expect((await runCli(["doctor", "--url", url, "--ca-file", limiter.certFile])).stdout).toContain(
    "renew tls.cert_file",
  );
  expect(await runCli(["status", "--url", url])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("self-signed"),
  });

  install(stranger);
  await expect.poll(() => stack.events("certificate_renewed")).toHaveLength(1);
  const socket = connectTls({ ...addresses.operator, ca: stranger.cert });
  await once(socket, "secureConnect");
  expect(socket.getPeerCertificate().subject.CN).toBe("stranger");
  // One that never begins its handshake must not keep the process alive.
  await once(
    connect(metricsPort, "127.0.0.1").on("error", () => {}),
    "connect",
  );
  expect(await stack.limiter.stop("SIGINT")).toBe(0);
  socket.destroy();
});

test("an OBP whose certificate is of another authority gets no credential", async () => {
  const stack = await startStack({
    prepare: async (stack) => ({
      "obp.url": `https://127.0.0.1:${await tlsBefore(stack.obp)}`,
      "obp.ca_file": stranger.certFile,
    }),
  });
  await stack.consumer().call();
  expect(stack.lookUps()).toEqual([]);
  expect(stack.events("outage_began")[0].msg).toContain("self-signed certificate");
});

test.each([
  ["tls.key_file: key.pem", "tls.key_file needs tls.cert_file"],
  [
    "tls: { cert_file: cert.pem, key_file: other.pem }",
    "other.pem: tls.key_file must be the unencrypted PEM key of tls.cert_file",
  ],
  ["obp.ca_file: key.pem", "key.pem: obp.ca_file must be a PEM certificate"],
  [
    "redis: { url: 'redis://127.0.0.1:0', ca_file: cert.pem }",
    "redis.ca_file needs a redis.url that starts with rediss://",
  ],
  ["redis.topology: sentinel", "redis.topology needs redis.sentinel.name"],
])("serve refuses %s", async (line, message) => {
  const files = {
    "limiter.yaml": `obp.url: http://127.0.0.1:0\nobp.sync.enabled: false\ntrust.proxy.enabled: false\n${line}`,
    ...{ "cert.pem": limiter.cert, "key.pem": limiter.key, "other.pem": stranger.key },
  };
  expect(await runCliWith(files, ["serve", "--embedded", "--config", "limiter.yaml"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});

describe("Redis over TLS, as a user with the documented ACL", () => {
  const [, acl] = /^ACL SETUSER limiter (.*)$/m.exec(readFileSync(`${ROOT}docs/redis.md`, "utf8"));
  const options = ["--user", "limiter", ...acl.replace("PASSWORD", "p@ss").split(" ")];
  const settings = {
    "redis.key_prefix": "obp-limiter:",
    "redis.ca_file": envoy.certFile,
    "redis.cert_file": envoy.certFile,
    "redis.key_file": envoy.keyFile,
  };
  const asUser = (url) => url.replace("//", "//limiter:p%40ss@");

  test.each([
    ["standalone", () => forThisTest(new RedisServer(envoy)).start(...options)],
    ["sentinel", () => forThisTest(new SentinelGroup({ tls: envoy, options })).start()],
    ["cluster", () => forThisTest(new ClusterGroup({ tls: envoy, options })).start()],
  ])("works as %s", async (_, start) => {
    const redis = await start();
    const stack = await startStack({
      redisUrl: asUser(redis.url),
      settings: { ...settings, ...redis.settings, rate_limiting_per_day: 5 },
    });
    const { call, id } = stack.consumer();
    expect((await call()).remaining).toBe(4);
    await stack.limiter.json("counters", "reset", id);
    await stack.limiter.json("penalty", "add", "192.0.2.1", "--per-minute", "0", "--for", "1h");
    await stack.limiter.json("penalty", "remove", "192.0.2.1");
    await expect.poll(async () => (await stack.limiter.json("top")).busiest_consumers).toHaveLength(1);
    expect((await stack.limiter.cli("doctor")).stdout).toMatch(/Redis: it (does not persist|keeps only snapshots)/);
    expect(await stack.failOpens()).toEqual(NO_FAIL_OPENS);
    expect(stack.events("outage_began")).toEqual([]);
    expect(await (redis.primary ?? redis).call("CLIENT", "LIST")).toContain("user=limiter");
  });
});
