// Envoy alone, with plain servers in the place of OBP and of a replica's management listener.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { parseRange } from "../../src/base/address-ranges.js";
import { newCertificate } from "../harness/certificates.js";
import { send, times } from "../harness/http.js";
import { ROOT } from "../harness/limiter.js";
import { freePort } from "../harness/processes.js";
import { listening, startEnvoy } from "./envoy-alone.js";

async function absentReplica() {
  const address = { host: "127.0.0.1", port: await freePort() };
  return { grpc: address, management: address };
}

test("under mutual TLS, OBP gets the handshake's certificate, or that of a proxy trusted with the header", async () => {
  const obp = await listening(createServer(({ headers }, response) => response.end(headers["psd2-cert"])));
  const { cert, key, certFile, keyFile } = newCertificate("both");
  const { transport_socket } = parse(
    readFileSync(`${ROOT}envoy/mutual-tls.yaml`, "utf8")
      .replace(/\/etc\S+\.crt/g, certFile)
      .replace(/\/etc\S+\.key/, keyFile),
  );
  const { port } = await startEnvoy(
    obp,
    { limiters: [await absentReplica()], certificatePeers: [parseRange("127.0.0.7")] },
    (config) => Object.assign(config.static_resources.listeners[0].filter_chains[0], { transport_socket }),
  );
  const call = { tls: { ca: cert, cert, key }, headers: { "PSD2-CERT": "another" } };
  expect((await send(port, "/", call)).body).toBe(encodeURIComponent(cert));
  expect((await send(port, "/", { ...call, from: "127.0.0.7" })).body).toBe("another");
});

test("while one replica of three is healthy, no report goes straight to OBP", async () => {
  const answering = (name) => listening(createServer((_, response) => response.end(name)));
  const healthy = { ...(await absentReplica()), management: await answering("limiter") };
  const limiters = [await absentReplica(), await absentReplica(), healthy];
  const { port } = await startEnvoy(await answering("OBP"), { limiters });
  const answers = await times(12, () => send(port, "/obp/v6.0.0/consumers/current"));
  expect(answers.map(({ body }) => body)).toEqual(Array(12).fill("limiter"));
});
