import fc from "fast-check";
import { expect, test } from "vitest";
import { BusiestNetworks } from "../../src/stores/traffic/busiest-networks.js";
import { HeavyHitters } from "../../src/stores/traffic/heavy-hitters.js";

test("among any number of strangers, a name with a hundredth of the calls stays, and is never overcounted", () => {
  const holds = fc.property(fc.integer({ min: 2, max: 100 }), fc.integer({ min: 1, max: 3 }), (oneIn, repeats) => {
    const hitters = new HeavyHitters();
    for (let at = 0; at < 20_000; at++) hitters.count(at % oneIn === 0 ? "heavy" : `${Math.floor(at / repeats)}`);
    const all = hitters.top(Number.POSITIVE_INFINITY);
    expect(all.length).toBeLessThanOrEqual(1024);
    expect(all[0]).toEqual(["heavy", Math.ceil(20_000 / oneIn)]);
  });
  fc.assert(holds, { seed: 1, numRuns: 30 });
});

const networksOf = (addresses, networks = new BusiestNetworks(), length = 3) => {
  const hitters = new HeavyHitters(64);
  for (const address of addresses) hitters.count(address);
  return networks.take(0, hitters.all(), length);
};
const stranger = (at) => `10.${at >> 8}.${at & 255}.1`;

test("a scan of one call from each address heads the networks, though no address of it is remembered", async () => {
  const calls = Array.from({ length: 24_000 }, (_, at) =>
    at % 4 === 0
      ? `2001:db8:0:${(at + 1).toString(16)}::/64`
      : at % 100 === 1
        ? `192.0.2.${(at - 1) / 100}`
        : stranger(at),
  );
  expect((await networksOf(calls)).slice(0, 2)).toEqual([
    ["2001:db8::/48", 6000],
    ["192.0.2.0/24", 240],
  ]);
});

test("a scan of one call a second adds up, among others that call once", async () => {
  const networks = new BusiestNetworks();
  const second = (at) => [...Array.from({ length: 100 }, (_, n) => stranger(at * 100 + n)), `192.0.2.${at}`];
  await networksOf(second(0), networks);
  expect((await networksOf(second(1), networks))[0]).toEqual(["192.0.2.0/24", 2]);
});

test.each([
  ["2001:db8:1:2::/64", "2001:db8:1::/48"],
  ["2001:0:5:1::/64", "2001:0:5::/48"],
  ["2001::5:6:7:8:9", "2001::/48"],
  ["2001:db8::/32", "2001:db8::/32"],
  ["::/64", "::/48"],
])("%s is in %s", async (group, network) => {
  expect(await networksOf([group])).toEqual([[network, 1]]);
});
