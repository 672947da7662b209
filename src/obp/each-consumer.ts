// Work on every Consumer of an OBP, at a pace that OBP can bear.
import type { Mapping } from "../base/json.js";
import { MINUTE } from "../policy/periods.js";
import { jsonOf, type ObpResponse } from "./obp-client.js";
import { ListRefused } from "./records-feed.js";
import { describeAnswer, SMALL_ANSWER, type SyncSession } from "./sync-session.js";

/** v6 stalls at about 20 calls, and has customers to serve meanwhile. */
const AT_ONCE = 2;
/** A stall lasts half a minute, and should not end a long run. */
const ANSWER_LIMITS = { ...SMALL_ANSWER, timeoutMs: MINUTE.ms };

/** `role` is the one that OBP asks for. */
export async function getJson(session: SyncSession, path: string, role: string): Promise<Mapping> {
  const answer = await session.get(path, ANSWER_LIMITS);
  if (answer.status !== 200) throw refusal(session, `GET ${path}`, role, answer);
  return jsonOf(answer);
}

export function refusal(session: SyncSession, request: string, role: string, answer: ObpResponse): ListRefused {
  const hint = answer.status === 403 ? `; ${session.howToGrant(role)}` : "";
  return new ListRefused(`${request} gave ${describeAnswer(answer)}${hint}`, answer.status);
}

/** After a failure it starts no more, waits for the work that is running, and rejects with that failure. */
export async function forEachGently<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  const remaining = items.values();
  const failures: unknown[] = [];
  const worker = async (): Promise<void> => {
    for (const item of remaining) {
      if (failures.length > 0) return;
      await work(item).catch((error: unknown) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  if (failures.length > 0) throw failures[0];
}
