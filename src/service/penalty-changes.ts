// Changes to penalties, by either way in. Each is audited.
import type { Author } from "../operator/audit.js";
import type { Penalty } from "../policy/penalty.js";
import { forEachInTurns } from "../timing/in-turns.js";
import type { Replica } from "./replica.js";

/** Gives those that were added: a range that has a penalty keeps it. */
export async function addPenalties(
  { stores, audit }: Replica,
  penalties: readonly Penalty[],
  author: Author,
): Promise<Penalty[]> {
  const results = await stores.penalties.add(penalties);
  const added = penalties.filter((_, at) => results[at]);
  await forEachInTurns(added, (after) => audit({ what: "penalty", id: after.range, before: null, after }, author));
  return added;
}

/** Gives those that were removed. */
export async function removePenalties(
  { stores, audit }: Replica,
  ranges: readonly string[],
  author: Author,
): Promise<Penalty[]> {
  await stores.penalties.refresh();
  const had = ranges.map((range) => stores.penalties.named(range));
  const results = await stores.penalties.remove(ranges);
  const removed = had.flatMap((penalty, at) => (results[at] && penalty) || []);
  await forEachInTurns(removed, (before) => audit({ what: "penalty", id: before.range, before, after: null }, author));
  return removed;
}
