import { expect, test } from "vitest";
import { RedisTraffic } from "../../src/stores/traffic/redis-traffic.js";
import { merged } from "../../src/stores/traffic/traffic-store.js";

const calls = (allowed) => ({ ...merged([], 0), totals: { allowed, warned: 0, refused: 0 } });

/** On a Redis that fails writes while `isDown`, and says that a step has `held` calls. */
function storeOn(state) {
  const scripts = {
    addTraffic: async () => (state.isDown ? Promise.reject(new Error("down")) : null),
    readTraffic: async (keys) => keys.map((key) => (key.endsWith("totals") ? ["allowed", `${state.held}`] : [])),
  };
  return new RedisTraffic({ outage: state, key: (name) => name, script: (name) => scripts[name] });
}

test.each([
  ["Redis has its calls", { held: 3 }, 3, false],
  ["Redis has other replicas' calls too", { held: 9 }, 3, false],
  ["nobody called", { held: 0 }, 0, false],
  ["its report failed", { held: 0, isDown: true }, 3, true],
  ["Redis has lost its calls", { held: 1 }, 3, true],
  ["Redis was down while this replica had no calls", { held: 9, error: new Error("down") }, 0, true],
])("whether a step is incomplete when %s", async (_, state, reported, incomplete) => {
  const store = storeOn(state);
  await store.add(7, calls(reported)).catch(() => undefined);
  expect([await store.read(7), await store.read(8)]).toMatchObject([{ incomplete }, { incomplete: false }]);
});
