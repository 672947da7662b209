import { expect, test } from "vitest";
import { MINUTE } from "../../src/policy/periods.js";
import { DroppedRecords } from "../../src/stores/records/dropped-records.js";

test("a missing record is held only for the minute after its collection was dropped", () => {
  let now = 0;
  const dropped = new DroppedRecords(() => now);
  for (const id of [undefined, "first", "first"]) dropped.noteCollection(id);
  expect(dropped.hold("a")).toBe(false);

  dropped.noteCollection("second");
  now += MINUTE.ms - 1;
  expect([dropped.hold("a"), dropped.areOverdue]).toEqual([true, false]);
  now++;
  expect([dropped.areOverdue, dropped.hold("a"), dropped.areOverdue]).toEqual([true, false, false]);
});
