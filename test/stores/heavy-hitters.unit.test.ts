import fc from "fast-check";
import { expect, test } from "vitest";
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
