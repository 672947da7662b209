import fc from "fast-check";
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
