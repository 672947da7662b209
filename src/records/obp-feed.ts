import { createHash } from "node:crypto";
import { z } from "zod";
import { parseJson, stringField } from "../obp/json.js";
import { joined } from "../obp/obp-client.js";
import { describeAnswer, type SyncSession } from "../obp/sync-session.js";
import { MINUTE } from "../policy/periods.js";
import { forEachInTurns } from "../timing/in-turns.js";
import { type Document, readRecord, recordId, type StoredRecord, UnreadableRecord } from "./stored-record.js";

export const FEED_PATH = "/obp/v7.0.0/management/rate-limits";

/** Room for about half a million records. */
export const FEED_LIMITS = { timeoutMs: 2 * MINUTE.ms, maxBytes: 400 * 1024 * 1024 };

const feedShape = z.object({ rate_limits: z.custom<unknown[]>(Array.isArray) });

/** All of OBP's records by id. Undefined marks one that could not be read, whose last copy stays in force. */
export type Feed = Map<string, StoredRecord | undefined>;

export class ObpFeed {
  private last: { readonly digest: string; readonly feed: Feed } | undefined;

  constructor(
    private readonly session: SyncSession,
    private readonly onUnreadable: (id: string, reason: string) => void,
  ) {}

  /** Rejects unless the answer is whole, since a record's absence from it deletes the record. */
  async fetch(): Promise<Feed> {
    const response = await this.session.getChunks(FEED_PATH, FEED_LIMITS);
    if (response.status !== 200) {
      const hint = response.status === 403 ? "; the sync user needs the Role CanReadCallLimits" : "";
      throw new Error(`GET ${FEED_PATH} gave ${describeAnswer(joined(response))}${hint}`);
    }
    const hash = createHash("sha256");
    await forEachInTurns(response.chunks, (chunk) => hash.update(chunk));
    const digest = hash.digest("hex");
    if (digest !== this.last?.digest) this.last = { digest, feed: await this.read(joined(response).body.toString()) };
    return this.last.feed;
  }

  private async read(text: string): Promise<Feed> {
    const items = feedShape.safeParse(parseJson(text)).data?.rate_limits;
    if (items === undefined) throw new Error(`GET ${FEED_PATH} gave no rate_limits list`);
    const feed = new Map<string, StoredRecord | undefined>();
    await forEachInTurns(items, (item) => {
      // Our own, should obp.url lead through Envoy.
      if (stringField(item, "source") === "local") return;
      const document: Document = Object.assign({}, item, { source: "obp" });
      const id = recordId(document);
      if (id === undefined) throw new Error(`GET ${FEED_PATH} gave a record with no rate_limiting_id`);
      const record = readRecord(document);
      if (record instanceof UnreadableRecord) this.onUnreadable(id, record.message);
      feed.set(id, record instanceof UnreadableRecord ? undefined : record);
    });
    return feed;
  }
}
