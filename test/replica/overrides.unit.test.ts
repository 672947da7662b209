import { expect, test } from "vitest";
import { readUntil } from "../../src/base/instant.js";
import { NO_LIMITS } from "../../src/policy/periods.js";
import { Overrides } from "../../src/replica/overrides.js";
import { embeddedOverrides } from "../../src/stores/overrides/override-store.js";
import { FOREVER, overrideDocument, readOverride } from "../../src/stores/overrides/stored-override.js";

test("an override to 9999-12-31 has no end, and so can be read back from an export or from Redis", async () => {
  const consumers = {
    findKnown: async (id) => ({ id }),
    enforcedLimits: () => ({ limits: NO_LIMITS }),
    notesOnRecords: () => [],
  };
  const config = { rules: { mode: "enforce", consumer: { enabled: true } } };
  const overrides = new Overrides(config, embeddedOverrides(Date.now), consumers, () => {});
  await overrides.suspend("acme", { until: readUntil("9999-12-31") }, { author: { by: "a test" } });
  const [suspension] = overrides.list();
  const exported = JSON.parse(JSON.stringify(overrideDocument(suspension)));
  expect(suspension.until).toBe(FOREVER);
  expect(readOverride(exported)).toEqual(suspension);
  expect(readOverride({ ...exported, to_date: "9999-12-31" })).toEqual(suspension);
});

test("a write while MongoDB is down says so, and that nothing was changed", async () => {
  const store = { refresh: () => Promise.reject(new Error("connect ECONNREFUSED")) };
  await expect(new Overrides({}, store).suspend("acme", {}, {})).rejects.toThrow(/nothing was changed.*MongoDB/);
});
