import { mappingsIn } from "../base/json.js";
import { getJson, refusal } from "./each-consumer.js";
import type { SyncSession } from "./sync-session.js";

/** A Role that a Consumer holds. */
export interface Scope {
  readonly role: string;
  /** Empty for a Role that is not of one bank. */
  readonly bank: string;
}

export async function scopesOf(session: SyncSession, consumerId: string): Promise<Scope[]> {
  const { list } = await getJson(session, pathOf(consumerId), "CanGetEntitlementsForAnyUserAtAnyBank");
  if (!Array.isArray(list)) throw new Error(`GET ${pathOf(consumerId)} gave no list`);
  return mappingsIn(list).map(({ role_name, bank_id }) => ({ role: String(role_name), bank: String(bank_id ?? "") }));
}

/** OBP stores a Scope again each time that it is granted, so look first. */
export async function grantScope(session: SyncSession, consumerId: string, role: string): Promise<void> {
  const answer = await session.post(pathOf(consumerId), { bank_id: "", role_name: role });
  if (answer.status !== 201) throw refusal(session, `POST ${pathOf(consumerId)}`, "CanCreateScopeAtAnyBank", answer);
}

function pathOf(consumerId: string): string {
  return `/obp/v4.0.0/consumers/${encodeURIComponent(consumerId)}/scopes`;
}
