// OBP's Consumers, and the Scopes that they hold.
import { randomUUID } from "node:crypto";
import { obpDate, parseJson, stringField } from "../../base/json.js";
import type { Consumer, Directory } from "./directory.js";
import { type Context, type Endpoint, guarded, ObpError, type Reply } from "./exchange.js";
import { namedConsumer } from "./record-endpoints.js";

const DEFAULT_PAGE = 50;

export function consumerEndpoints(directory: Directory): Endpoint[] {
  // Newest first unless asked otherwise, so a Consumer that is created between two pages shifts the second.
  const list = ({ request }: Context): Reply => {
    const query = new URLSearchParams(request.url.split("?")[1]);
    const limit = Number(query.get("limit") ?? DEFAULT_PAGE);
    const offset = Number(query.get("offset") ?? 0);
    if (!Number.isInteger(offset) || offset < 0) throw new ObpError(400, "OBP-10024: Wrong value for offset.");
    if (!Number.isInteger(limit) || limit < 1) throw new ObpError(400, "OBP-10025: Wrong value for limit.");
    const dated = [...directory.consumers.values()].filter(({ createdAt }) => createdAt !== undefined);
    dated.sort((one, other) => Number(one.createdAt) - Number(other.createdAt));
    if (query.get("sort_direction")?.toUpperCase() !== "ASC") dated.reverse();
    return [200, { consumers: dated.slice(offset, offset + limit).map(listed) }];
  };

  return [
    guarded(3.1, "GET management/consumers", "CanGetConsumers", list),
    guarded(3.1, "POST management/consumers", "CanCreateConsumer", ({ request }) => [
      201,
      listed(directory.addConsumer(randomUUID(), required(request.body, "app_name"))),
    ]),
    guarded(3, "GET consumers/{consumer}/scopes", "CanGetEntitlementsForAnyUserAtAnyBank", ({ named }) => [
      200,
      { list: namedConsumer(directory, named.consumer).scopes.map(scopeJson) },
    ]),
    // OBP's check for a Scope that is held already never matches, so a second grant stores a second row.
    guarded(3, "POST consumers/{consumer}/scopes", "CanCreateScopeAtAnyBank", ({ request, named }) => {
      const role = required(request.body, "role_name");
      namedConsumer(directory, named.consumer).scopes.push(role);
      return [201, scopeJson(role)];
    }),
    guarded(2, "POST users/{user}/entitlements", "CanCreateEntitlementAtAnyBank", ({ request, named }) => {
      const role_name = required(request.body, "role_name");
      const user = [...directory.users.values()].find(({ id }) => id === named.user);
      if (user === undefined) throw new ObpError(404, "OBP-20005: User not found.");
      if (user.roles.includes(role_name)) throw new ObpError(400, "OBP-30216: The user has this Role already.");
      user.roles.push(role_name);
      return [201, { entitlement_id: randomUUID(), role_name, bank_id: "" }];
    }),
  ];
}

function listed({ id, key, name, certificates: [certificate_pem = ""], createdAt = 0 }: Consumer): object {
  return {
    consumer_id: id,
    consumer_key: key,
    app_name: name,
    certificate_pem,
    enabled: true,
    created: obpDate(createdAt),
  };
}

function scopeJson(role_name: string): object {
  return { scope_id: randomUUID(), role_name, bank_id: "" };
}

function required(body: string, field: string): string {
  const value = stringField(parseJson(body), field);
  if (value === undefined) throw new ObpError(400, "OBP-10001: Incorrect json format.");
  return value;
}
