import { sign } from "node:crypto";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loginAccount } from "../../src/request/accounts.js";
import { Certificates } from "../../src/request/certificates.js";
import { percentDecode } from "../../src/request/routes/spellings.js";
import { newCertificate } from "../harness/certificates.js";
import { InMemoryReplica } from "../harness/in-memory.js";

test("a path decodes as decodeURIComponent has it, and a malformed escape stays", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme" }), (text) => percentDecode(encodeURIComponent(text)) === text),
    { seed: 1 },
  );
  expect(percentDecode("%41%4%zz%c3%A9%")).toBe("A%4%zzé%");
});

test("logins that are padded past reading all share one account", () => {
  const body = (json) => Buffer.from(JSON.stringify(json));
  const accounts = [
    loginAccount("verify_credentials", new Map(), body({ username: "u", provider: "%41+".repeat(65_000) })),
    loginAccount("siwe", new Map(), body({ message: `${"\n".repeat(100)}0x${"a".repeat(40)}` })),
    loginAccount("direct_login", new Map([["directlogin", `${",".repeat(100)}username=u`]]), undefined),
  ];
  expect(accounts).toEqual(["unreadable", "unreadable", "unreadable"]);
});

describe("a signature", () => {
  const tpp = newCertificate("tpp");
  const signedBy = ({ cert, key }, digest = "d") => ({
    digest,
    "tpp-signature-certificate": btoa(cert),
    signature: `headers="digest", signature="${sign("sha256", Buffer.from("digest: d"), key).toString("base64")}"`,
  });
  const proves = (certificates, headers, address = "192.0.2.1") =>
    certificates.examine({ headers }, address).proven.length === 1;

  test("by a key with a huge exponent is not verified", () => {
    const odd = newCertificate("odd", ["-pkeyopt", `rsa_keygen_pubexp:0x1${"0".repeat(40)}1`]);
    expect([tpp, odd].map((signer) => proves(new Certificates([], () => {}), signedBy(signer)))).toEqual([true, false]);
  });

  test("is no longer verified for an address that has sent too many bad ones", () => {
    const certificates = new Certificates([], () => {});
    const [good, bad] = [signedBy(tpp), signedBy(tpp, "other")];
    for (let sent = 0; sent < 100; sent++) expect(proves(certificates, good)).toBe(true);
    for (let sent = 0; sent < 60; sent++) proves(certificates, bad);
    expect([proves(certificates, good), proves(certificates, good, "192.0.2.2")]).toEqual([false, true]);
  });

  test("under Berlin Group's alias names its Consumer without the consent, and an unproven certificate goes", async () => {
    const replica = new InMemoryReplica({ settings: { berlin_group_v1_3_alias_path: "/0.6/v1/" } });
    const consent = { "consent-id": "a-consent", "consumer-key": "k" };
    await replica.call("/0.6/v1/accounts", { headers: { ...signedBy(tpp), ...consent } });
    expect(replica.lookUps).toEqual([expect.stringMatching(/^TPP-Signature-Certificate \S+ X-Forwarded-For/)]);
    const { edits } = await replica.call("/0.6/v1/accounts", { headers: { ...signedBy(tpp, "other"), ...consent } });
    expect(edits.remove).toEqual(["consumer-key", "tpp-signature-certificate"]);
  });
});
