import { createHash } from "node:crypto";
import { z } from "zod";
import { parseJson } from "../base/json.js";
import { forEachInSlices } from "../base/slices.js";
import { MINUTE } from "../policy/periods.js";
import { joined } from "./obp-client.js";
import { describeAnswer, type SyncSession } from "./sync-session.js";

export const FEED_PATH = "/obp/v7.0.0/management/rate-limits";

/** Room for about half a million records. */
export const FEED_LIMITS = { timeoutMs: 2 * MINUTE.ms, maxBytes: 400 * 1024 * 1024 };

const feedShape = z.object({ rate_limits: z.custom<unknown[]>(Array.isArray) });

export interface FeedAnswer {
  /** The same for two answers with the same bytes, so that an unchanged one need not be read. */
  readonly digest: string;
  items(): unknown[];
}

/** Rejects unless the answer is whole, since a record's absence from it deletes the record. */
export async function fetchFeed(session: SyncSession): Promise<FeedAnswer> {
  const response = await session.getChunks(FEED_PATH, FEED_LIMITS);
  if (response.status !== 200) {
    const hint = response.status === 403 ? "; the sync user needs the Role CanReadCallLimits" : "";
    throw new Error(`GET ${FEED_PATH} gave ${describeAnswer(joined(response))}${hint}`);
  }
  const hash = createHash("sha256");
  await forEachInSlices(response.chunks, (chunk) => hash.update(chunk));
  const items = (): unknown[] => {
    const listed = feedShape.safeParse(parseJson(joined(response).body.toString())).data?.rate_limits;
    if (listed === undefined) throw new Error(`GET ${FEED_PATH} gave no rate_limits list`);
    return listed;
  };
  return { digest: hash.digest("hex"), items };
}
