import { setTimeout as sleep } from "node:timers/promises";
import type { Replica } from "../service/replica.js";

/** Longer than the other replicas take to notice a change. */
const SPREAD_MS = 400;

/** So that the caller's very next call meets its change. With both stores embedded there is no other replica. */
export async function letSpread({ records, stores }: Replica): Promise<void> {
  if (!records.isEmbedded || stores.redis !== undefined) await sleep(SPREAD_MS);
}
