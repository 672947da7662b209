// Reads OBP's records: all of them from its feed, or one Consumer's at a time.

import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { JSONParser } from "@streamparser/json";
import { stringField } from "../base/json.js";
import { MINUTE } from "../policy/periods.js";
import { describeAnswer, type SyncSession } from "./sync-session.js";

export const FEED_PATH = "/obp/v7.0.0/management/rate-limits";
export const CONSUMERS_PATH = "/obp/v5.1.0/management/consumers";

/** After all of a list has been read, OBP is left alone for this many times as long as that took. */
export const REST_PER_READ = 9;

/** Room for about half a million records. */
export const FEED_LIMITS = { timeoutMs: 2 * MINUTE.ms, maxBytes: 400 * 1024 * 1024 };
const ONE_CONSUMER_LIMITS = { ...FEED_LIMITS, timeoutMs: MINUTE.ms / 2 };

/** OBP loads its whole table of Consumers for each page, so few large pages cost it least. */
const PAGE_LENGTH = 1000;
/** A few milliseconds of parsing. */
const PARSE_BYTES = 64 * 1024;
const NO_SUCH_CONSUMER = "OBP-30019";

interface List {
  readonly path: string;
  /** The field of the answer that holds the list. */
  readonly field: string;
  readonly role: string;
  readonly limits: typeof FEED_LIMITS;
}

export class ListRefused extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export function recordsPath(consumerId: string): string {
  return `${CONSUMERS_PATH}/${encodeURIComponent(consumerId)}/consumer/rate-limits`;
}

export function readFeed(session: SyncSession, onRecord: (item: unknown) => void): Promise<void> {
  return readList(
    session,
    { path: FEED_PATH, field: "rate_limits", role: "CanReadCallLimits", limits: FEED_LIMITS },
    onRecord,
  );
}

/** Undefined when OBP has no such Consumer. The items name neither the Consumer nor a bank, API or version. */
export async function readRecordsOf(session: SyncSession, consumerId: string): Promise<unknown[] | undefined> {
  const items: unknown[] = [];
  const list = { path: recordsPath(consumerId), field: "limits", role: "CanReadCallLimits" };
  try {
    await readList(session, { ...list, limits: ONE_CONSUMER_LIMITS }, (item) => items.push(item));
  } catch (error) {
    if (error instanceof ListRefused && error.message.endsWith(NO_SUCH_CONSUMER)) return undefined;
    throw error;
  }
  return items;
}

/** Consumers' names by their ids. Nothing else is kept, since the pages hold consumer keys. */
export async function listConsumers(session: SyncSession): Promise<Map<string, string | undefined>> {
  const names = new Map<string, string | undefined>();
  await forEachConsumer(session, (id, consumer) => names.set(id, stringField(consumer, "app_name")));
  return names;
}

/** The oldest first. Some may be missing or come twice: pages can shift, and OBP leaves out one with no creation time. */
export async function forEachConsumer(
  session: SyncSession,
  visit: (id: string, consumer: unknown) => void,
): Promise<void> {
  const seen = new Set<string>();
  for (let offset = 0, known = -1; seen.size > known; ) {
    known = seen.size;
    // In this order a new Consumer shifts no page.
    const path = `${CONSUMERS_PATH}?sort_direction=ASC&limit=${PAGE_LENGTH}&offset=${offset}`;
    await readList(session, { path, field: "consumers", role: "CanGetConsumers", limits: FEED_LIMITS }, (item) => {
      offset++;
      const id = stringField(item, "consumer_id");
      if (!id) return;
      seen.add(id);
      visit(id, item);
    });
  }
}

/** Hands over each item as it arrives. Rejects unless the list is whole, since a record's absence deletes it. */
async function readList(
  session: SyncSession,
  { path, field, role, limits }: List,
  onItem: (item: unknown) => void,
): Promise<void> {
  const noList = (): Error => new Error(`GET ${path} gave no whole ${field} list`);
  const parser = new JSONParser({ paths: [`$.${field}`, `$.${field}.*`], keepStack: false });
  const items: unknown[] = [];
  let isWhole = false;
  parser.onValue = ({ value, parent }) => {
    if (Array.isArray(parent)) items.push(value);
    else isWhole = Array.isArray(value);
  };
  const onChunk = async (chunk: Buffer): Promise<void> => {
    for (let at = 0; at < chunk.length; at += PARSE_BYTES) {
      try {
        parser.write(chunk.subarray(at, at + PARSE_BYTES));
      } catch {
        // The parser's own error quotes the text, which may hold a consumer key.
        throw noList();
      }
      for (const item of items.splice(0)) onItem(item);
      await yieldToEventLoop();
    }
  };
  const answer = await session.get(path, { ...limits, onChunk });
  if (answer.status !== 200) {
    const hint = answer.status === 403 ? `; ${session.howToGrant(role)}` : "";
    throw new ListRefused(`GET ${path} gave ${describeAnswer(answer)}${hint}`, answer.status);
  }
  if (!isWhole || !parser.isEnded) throw noList();
}
