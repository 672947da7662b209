// Work on every Consumer of an OBP, at a pace that OBP can bear.
import { mappingsIn } from "../base/json.js";
import { MINUTE } from "../policy/periods.js";
import { jsonOf, type ObpResponse } from "./obp-client.js";
import { describeAnswer, type SyncSession } from "./sync-session.js";

/** Each page costs OBP a read of its whole table, so they are few. */
const PAGE = 1000;
const PAGE_LIMITS = { timeoutMs: MINUTE.ms, maxBytes: 64 * 1024 * 1024 };
/** v6 stalls at about 20 calls, and has customers to serve meanwhile. */
const AT_ONCE = 2;

export interface ListedConsumer {
  readonly id: string;
  readonly name?: string | undefined;
}

/** OBP answered, and not with success. */
export class ObpRefusal extends Error {
  readonly status: number;

  constructor(request: string, answer: ObpResponse) {
    super(`${request} gave ${describeAnswer(answer)}`);
    this.status = answer.status;
  }
}

export async function getJson(session: SyncSession, path: string): Promise<ReturnType<typeof jsonOf>> {
  const answer = await session.get(path, PAGE_LIMITS);
  if (answer.status !== 200) throw new ObpRefusal(`GET ${path}`, answer);
  return jsonOf(answer);
}

/** Oldest first, so that a Consumer that is created meanwhile shifts no page. */
export async function listConsumers(session: SyncSession): Promise<ListedConsumer[]> {
  const found = new Map<string, ListedConsumer>();
  for (let offset = 0; ; offset += PAGE) {
    const path = `/obp/v5.1.0/management/consumers?limit=${PAGE}&offset=${offset}&sort_direction=ASC`;
    const page = mappingsIn((await getJson(session, path)).consumers);
    const before = found.size;
    for (const { consumer_id: id, app_name: name } of page)
      if (typeof id === "string") found.set(id, { id, name: typeof name === "string" ? name : undefined });
    if (page.length < PAGE || found.size === before) return [...found.values()];
  }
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
