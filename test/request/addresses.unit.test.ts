import fc from "fast-check";
import ipaddr from "ipaddr.js";
import { expect, test } from "vitest";
import { canonicalAddress } from "../../src/base/address.js";
import { AddressRanges, parseRange, rangeText } from "../../src/base/address-ranges.js";
import { ClientAddresses } from "../../src/request/client-address.js";

test.each([
  ["2001:DB8:0:0:0:0:0:1", "2001:db8::1"],
  [" 192.0.2.1 ", "192.0.2.1"],
  ["fe80::1%eth0", "fe80::1"],
  ["192.0.2.77/24", "192.0.2.0/24"],
  ["192.0.2.1/32", "192.0.2.1"],
  ["::ffff:192.0.2.0/120", "192.0.2.0/24"],
  ["0.0.0.0/0", "0.0.0.0/0"],
])("%j is %s", (text, canonical) => expect(rangeText(parseRange(text))).toBe(canonical));

test.each(["", "example.com", "010.0.0.1", "1.2.3", "192.0.2.1/33", "192.0.2.1/", "::1/129"])(
  "%j is no address or range",
  (text) => expect(parseRange(text)).toBeUndefined(),
);

test("a range of one family holds no address of the other", () => {
  expect(AddressRanges.of([parseRange("::/0")]).has("192.0.2.1")).toBe(false);
  expect(AddressRanges.of([parseRange("0.0.0.0/0")]).has("::1")).toBe(false);
});

test("reading an address never throws, and its canonical spelling is its own", () => {
  const spelling = fc.oneof(
    fc.ipV6(),
    fc.ipV4Extended(),
    fc.string(),
    fc.ipV6().map((address) => `[${address}%1]:80`),
  );
  const isStable = fc.property(spelling, (text) => {
    const address = canonicalAddress(text);
    expect(address && rangeText(parseRange(address))).toBe(address);
  });
  fc.assert(isStable, { seed: 1, numRuns: 2000 });
});

test("where Envoy appends nothing, the balancer's entry is not dropped in favour of the client's own", () => {
  const settings = { trustProxy: true, proxyHeader: "x-forwarded-for", proxyPeers: [], exempt: [], ipv6Prefix: 64 };
  const request = { peer: "10.0.0.1", headers: { "x-forwarded-for": "192.0.2.66, 192.0.2.1" } };
  expect(new ClientAddresses(settings, () => {}).of(request).address).toBe("192.0.2.1");
});

test("an IPv6 address is spelt, and its bits are read, as an address library does it", () => {
  const group = fc.oneof(fc.constant(0), fc.constant(0xffff), fc.nat(0xffff));
  const agrees = fc.property(fc.array(group, { minLength: 8, maxLength: 8 }), (groups) => {
    const spelling = groups.map((each) => each.toString(16)).join(":");
    const expected = ipaddr.process(spelling);
    expect(canonicalAddress(spelling)).toBe(expected.toString());
    expect(parseRange(spelling).bits).toBe(BigInt(`0x${Buffer.from(expected.toByteArray()).toString("hex")}`));
  });
  fc.assert(agrees, { seed: 1, numRuns: 3000 });
});

const behind = (proxyHeader, exempt = []) =>
  new ClientAddresses(
    { trustProxy: true, proxyHeader, proxyPeers: [parseRange("10.0.0.0/8")], exempt, ipv6Prefix: 64 },
    () => {},
  );
const clientIn = (header, value, addresses = behind(header)) =>
  addresses.of({ peer: "10.0.0.1", headers: { [header]: value } });

test.each([
  ["forwarded", "for=192.0.2.1", "192.0.2.1"],
  ["forwarded", 'proto=https; For="[2001:DB8::1]:4711";by=10.0.0.2', "2001:db8::1"],
  ["forwarded", 'for=192.0.2.66, for="192.0.2.1:_a1";proto=https, for=10.0.0.7', "192.0.2.1"],
  ["forwarded", 'for="192.0.2.66, for=192.0.2.1;host="a.example"', "192.0.2.1"],
  ["forwarded", 'for=192.0.2.1;host="a,for=192.0.2.66;x=\\",for=192.0.2.66;y="', "192.0.2.1"],
  ["forwarded", "for=192.0.2.66, for=unknown", "10.0.0.1"],
  ["forwarded", "for=192.0.2.66, proto=https", "10.0.0.1"],
  ["forwarded", `${'",'.repeat(30_000)}for=192.0.2.1`, "192.0.2.1"],
  ["cloudfront-viewer-address", "192.0.2.1:46532", "192.0.2.1"],
  ["cloudfront-viewer-address", "2001:db8::1:4653", "2001:db8::1"],
  ["cloudfront-viewer-address", "2001:db8:0:0:0:0:0:1:46532", "2001:db8::1"],
  ["cf-connecting-ip", "2001:db8::1:4653", "2001:db8::1:4653"],
  ["true-client-ip", "192.0.2.66,192.0.2.1", "192.0.2.1"],
  ["x-forwarded-for", `${",".repeat(60_000)}192.0.2.1, 10.0.0.1`, "192.0.2.1"],
  ["x-forwarded-for", `x${" ".repeat(200)}192.0.2.66, 10.0.0.1`, "10.0.0.1"],
  ["x-forwarded-for", `192.0.2.66${", 10.0.0.2".repeat(8)}, 10.0.0.1`, "10.0.0.2"],
])("the client is read from %s (%#)", (header, value, address) => {
  expect(clientIn(header, value).address).toBe(address);
});

test("nothing that a client puts before a proxy's element of Forwarded changes the result", () => {
  const junk = fc.string({ unit: fc.constantFrom('"', "\\", ",", ";", "=", " ", "for=", "192.0.2.66") });
  const addresses = behind("forwarded");
  const holds = fc.property(junk, junk, (before, host) => {
    const value = `${before}, for=192.0.2.1;host=${JSON.stringify(host)}`;
    expect(clientIn("forwarded", value, addresses).address).toBe("192.0.2.1");
  });
  fc.assert(holds, { seed: 1, numRuns: 2000 });
});

test.each([
  ["64:ff9b::192.0.2.1", "192.0.2.1"],
  ["64:ff9b:1:fffe::c000:201", "192.0.2.1"],
  ["64:ff9b:1:0:c0:2:100:0", "64:ff9b:1:0:c0:2:100:0"],
  ["2002:c000:201:7::1", "192.0.2.1"],
  ["2001:0:4136:e378:8000:63bf:3fff:fdfe", "192.0.2.1"],
  ["2001:db8::c000:201", "2001:db8::/64"],
])("%s is counted as %s, and gains no exemption by that", (address, group) => {
  const addresses = behind("x-real-ip", [parseRange("192.0.2.1")]);
  expect(clientIn("x-real-ip", address, addresses)).toMatchObject({ group, exempt: false });
});
