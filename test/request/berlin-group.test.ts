import { randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { newCertificate } from "../harness/certificates.js";
import { ROOT } from "../harness/limiter.js";
import { BANKS, newAddress } from "../harness/stack.js";
import { useStack } from "../harness/use-stack.js";

const ACCOUNTS = "/berlin-group/v1.3/accounts";
const tpp = newCertificate("tpp");
const rival = newCertificate("rival");
const asSigningHeader = ({ cert }) => Buffer.from(cert).toString("base64");
const asTlsHeader = ({ cert }) => encodeURIComponent(cert);

/** A Consumer that holds the certificate, and a consent of its own. */
function holderOf({ directory, user }, certificate) {
  const consumer = directory.addConsumer(randomUUID());
  consumer.certificates.push(asSigningHeader(certificate), asTlsHeader(certificate));
  const consent = randomUUID();
  directory.consents.set(consent, { consumer, user });
  return { id: consumer.id, consent };
}

function signedBy({ key }, certificate = tpp) {
  const headers = {
    Digest: "SHA-256=47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
    Date: new Date().toUTCString(),
    "X-Request-ID": randomUUID(),
  };
  const lines = Object.entries(headers).map(([name, value]) => `${name.toLowerCase()}: ${value}`);
  const signature = sign("sha256", Buffer.from(lines.join("\n")), key).toString("base64");
  return {
    ...headers,
    Signature: `keyId="SN=1, CA=CN=tpp, O=TPP",algorithm="rsa-sha256",headers="digest date x-request-id",signature="${signature}"`,
    "TPP-Signature-Certificate": asSigningHeader(certificate),
  };
}

const atObp = (stack, name) =>
  stack.seen
    .at(-1)
    .headers.filter(([other]) => other.toLowerCase() === name)
    .map(([, value]) => value);

describe("certificates in headers", () => {
  const [balancer, terminator] = [newAddress(), newAddress()];
  const trust = {
    "trust.proxy.enabled": true,
    "trust.proxy.peers": [balancer, terminator],
    "trust.certificate.peers": [terminator],
  };
  let holder = {};
  const stack = useStack({
    settings: trust,
    prepare(stack) {
      holder = holderOf(stack, tpp);
    },
  });
  const spent = async () => (await stack.counters(`consumer:${holder.id}`))?.month ?? 0;

  test("a copied certificate spends nobody's quota, also behind a trusted load balancer", async () => {
    const copies = [
      { "PSD2-CERT": asTlsHeader(tpp) },
      { "TPP-Signature-Certificate": asSigningHeader(tpp) },
      signedBy(rival),
      { ...signedBy(tpp), "X-Request-ID": "altered" },
      { ...signedBy(tpp), Signature: 'headers="constructor :path",signature="AA=="' },
    ];
    for (const from of [newAddress(), balancer]) {
      for (const headers of copies) {
        expect(
          (await stack.call(ACCOUNTS, { from, headers: { ...headers, "Consent-ID": holder.consent } })).limit,
        ).toBe(1000);
        expect(atObp(stack, "psd2-cert")).toEqual([]);
        expect(atObp(stack, "tpp-signature-certificate")).toHaveLength("PSD2-CERT" in headers ? 0 : 1);

        expect((await stack.call(`${BANKS}?berlin-group`, { from, headers })).limit).toBe(1000);
        expect([...atObp(stack, "psd2-cert"), ...atObp(stack, "tpp-signature-certificate")]).toEqual([]);
      }
    }
    expect(await spent()).toBe(0);
    expect(await stack.metric('ignored_headers_total{header="certificate"}')).toBe(copies.length * 4);
  });

  test("a verified signature names the Consumer, and its consent is never sent in a look-up", async () => {
    const before = await spent();
    const call = () => stack.call(ACCOUNTS, { headers: { ...signedBy(tpp), "Consent-ID": holder.consent } });
    expect([(await call()).status, (await call()).status]).toEqual([200, 200]);
    expect(await spent()).toBe(before + 2);
    expect(stack.lookUps(holder.consent)).toEqual([]);
    expect(stack.lookUps(asSigningHeader(tpp))).toHaveLength(1);
  });

  test("OBP cannot be convinced by a signature that did not convince us, so no TPP passes as anonymous", async () => {
    // OBP would check the first line, and find it signed.
    const headers = [...Object.entries(signedBy(tpp)), ["X-Request-ID", "second"], ["Consent-ID", holder.consent]];
    expect((await stack.call(ACCOUNTS, { headers })).limit).toBe(1000);
    expect(atObp(stack, "signature")).toEqual([expect.stringMatching(/^keyId="SN=1, .*,signature="A{342}=="$/)]);

    await stack.call(ACCOUNTS, {
      headers: { "Consent-Id": holder.consent, "Consumer-Key": "a way round the certificate" },
    });
    expect(atObp(stack, "consumer-key")).toEqual([]);
  });

  test("PSD2-CERT is believed from trust.certificate.peers, also beside a credential that fails", async () => {
    const before = await spent();
    const headers = { "PSD2-CERT": asTlsHeader(tpp) };
    expect(
      (await stack.call(ACCOUNTS, { from: terminator, headers: { ...headers, "Consent-ID": holder.consent } })).status,
    ).toBe(200);
    await stack.call(BANKS, { from: terminator, headers: { ...headers, dauth: "junk" } });
    expect(await spent()).toBe(before + 2);
  });

  test("an unsigned certificate stays beside an OBP consent, which OBP checks against it", async () => {
    const before = await spent();
    const headers = { "TPP-Signature-Certificate": asSigningHeader(tpp) };
    expect((await stack.call(BANKS, { headers: { ...headers, "Consent-JWT": holder.consent } })).status).toBe(200);
    expect((await stack.call(BANKS, { headers: { ...headers, "Consent-JWT": "forged" } })).status).toBe(401);
    expect(atObp(stack, "tpp-signature-certificate")).toEqual([]);
    expect(await spent()).toBe(before + 1);
  });

  test("a refusal on a Berlin Group URL has that standard's body", async () => {
    await stack.configure({ rate_limiting_per_day: 0 });
    const path = `${ACCOUNTS}?withBalance="true"`;
    const { status, json } = await stack.call(path, { headers: signedBy(tpp) });
    const text = expect.stringMatching(/^OBP-10018: .*blocked/);
    expect({ status, json }).toEqual({
      status: 429,
      json: { tppMessages: [{ category: "ERROR", code: "ACCESS_EXCEEDED", path, text }] },
    });
  });
});

describe("the mutual TLS example", () => {
  const server = newCertificate("bank");
  let holder = {};
  const stack = useStack({
    settings: { rate_limiting_per_day: 50 },
    prepare(stack) {
      holder = holderOf(stack, tpp);
      stack.directory.addConsumer("victim").certificates.push(asTlsHeader(rival));
    },
    editEnvoy(config) {
      const example = readFileSync(`${ROOT}envoy/mutual-tls.yaml`, "utf8")
        .replace("/etc/envoy/tls/server.crt", server.certFile)
        .replace("/etc/envoy/tls/server.key", server.keyFile)
        .replace("/etc/envoy/tls/client-ca.crt", tpp.certFile);
      const { transport_socket, early_header_mutation_extensions } = parse(example);
      const [chain] = config.static_resources.listeners[0].filter_chains;
      Object.assign(chain, { transport_socket });
      Object.assign(chain.filters[0].typed_config, { early_header_mutation_extensions });
    },
  });

  test("names the Consumer by the handshake's certificate, whatever the header claims", async () => {
    const headers = { "Consent-ID": holder.consent, "PSD2-CERT": asTlsHeader(rival) };
    const tls = { ca: server.cert, key: tpp.key, cert: tpp.cert };
    expect(await stack.call(ACCOUNTS, { tls, headers })).toMatchObject({ status: 200, limit: 50, remaining: 49 });
    expect(atObp(stack, "psd2-cert")).toEqual([asTlsHeader(tpp)]);
    expect(await stack.counters("consumer:victim")).toBeNull();
    await expect(stack.call(ACCOUNTS, { tls: { ca: server.cert }, headers })).rejects.toThrow();
  });
});

describe("on v6, which names nobody by a certificate alone", () => {
  let holder = {};
  const stack = useStack({
    prepare(stack) {
      stack.obp.generation = "v6";
      holder = holderOf(stack, tpp);
      stack.directory.addRecord(holder.id, { hour: 1 });
      const settings = stack.syncSettings(["CanReadCallLimits", "CanGetConsumers"]);
      for (const { scopes } of stack.directory.consumers.values()) scopes.push("CanGetCurrentConsumer");
      stack.directory.allowEntitlementsOrScopes = true;
      return settings;
    },
  });

  test("a signed call meets its Consumer's quota, and a stranger's certificate is anonymous", async () => {
    const call = (headers) => stack.call(ACCOUNTS, { headers: { ...headers, "Consent-ID": holder.consent } });
    expect(await call(signedBy(tpp))).toMatchObject({ status: 200, limit: 1 });
    expect((await call(signedBy(tpp))).status).toBe(429);
    expect((await call(signedBy(rival, rival))).limit).toBe(1000);
  });
});
