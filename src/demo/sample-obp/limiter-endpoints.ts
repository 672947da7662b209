// OBP's reports on its own limiters, and its own store of penalties.
import { isIP } from "node:net";
import { z } from "zod";
import { canonicalAddress } from "../../base/address.js";
import { obpDate, parseJson } from "../../base/json.js";
import { MINUTE } from "../../policy/periods.js";
import type { Directory } from "./directory.js";
import { type Context, type Endpoint, endpoint, guarded, ObpError, type Reply } from "./exchange.js";

const SCOPES = [
  "consent_request",
  "consumer_registration",
  "documentation",
  "lookup",
  "password_reset",
  "signal_channel_create",
  "signup",
];

const LIMITERS = [
  { name: "self_service", error_code: "OBP-10060", keyed_by: "client IP address", scopes: SCOPES },
  {
    name: "authentication",
    error_code: "OBP-10061",
    keyed_by: "client IP address and account",
    scopes: ["ip", "account"],
  },
  {
    name: "consumer",
    error_code: "OBP-10018",
    keyed_by: "Consumer, or client IP address for anonymous calls",
    scopes: ["consumer_default", "anonymous"],
  },
] as const;

const newPenalty = z.object({
  ip_address: z.string(),
  per_minute_limit: z.int(),
  duration_minutes: z.int(),
  reason: z.string(),
});

export function limiterEndpoints({ penalties, limitersOn }: Directory): Endpoint[] {
  const inForce = (): Directory["penalties"] => {
    for (const [address, { expires_at }] of penalties)
      if (Date.parse(`${expires_at}`) <= Date.now()) penalties.delete(address);
    return penalties;
  };

  const create = ({ request, caller }: Context): Reply => {
    const { data } = newPenalty.safeParse(parseJson(request.body));
    if (data === undefined) throw new ObpError(400, "OBP-10001: Incorrect json format. PostIpPenaltyJsonV700");
    const { per_minute_limit, duration_minutes, reason } = data;
    if (
      per_minute_limit < 0 ||
      duration_minutes < 1 ||
      duration_minutes > 10_080 ||
      reason.trim() === "" ||
      reason.length > 255
    ) {
      throw new ObpError(400, "OBP-10066: Invalid IP penalty.");
    }
    const ip_address = addressIn(data.ip_address);
    if (ip_address === undefined)
      throw new ObpError(400, `OBP-10063: Invalid IP address. Current value is ${data.ip_address}`);
    if (inForce().has(ip_address))
      throw new ObpError(409, "OBP-10064: This IP address already has a penalty. Remove it first to change it.");
    const now = Date.now();
    const times = { created_at: obpDate(now), expires_at: obpDate(now + duration_minutes * MINUTE.ms) };
    penalties.set(ip_address, {
      ip_address,
      per_minute_limit,
      reason: reason.trim(),
      created_by_user_id: caller.user?.id,
      ...times,
    });
    return [201, penalties.get(ip_address)];
  };

  const info = endpoint("GET", "/obp/{version}/rate-limiting", () => [
    200,
    { enabled: limitersOn.consumer, technology: "REDIS", service_available: true, is_active: limitersOn.consumer },
  ]);

  return [
    { ...info, since: 3.1 },
    guarded(7, "GET management/rate-limiter-config", "CanGetConfig", () => {
      const rate_limiters = LIMITERS.map(({ scopes, ...limiter }, at) => ({
        ...limiter,
        order: at + 1,
        enabled: limitersOn[limiter.name],
        mode: "enforce",
        limits: scopes.map((scope) => ({ scope })),
      }));
      return [200, { rate_limiters }];
    }),
    guarded(7, "POST management/ip-penalties", "CanCreateIpPenalty", create),
    guarded(7, "GET management/ip-penalties", "CanGetIpPenalties", () => [
      200,
      { ip_penalties: [...inForce().values()] },
    ]),
    guarded(7, "DELETE management/ip-penalties/{address}", "CanDeleteIpPenalty", ({ named: { address = "" } }) => {
      if (inForce().delete(addressIn(address) ?? "")) return [204];
      throw new ObpError(404, `OBP-10065: This IP address has no penalty. Current value is ${address}`);
    }),
  ];
}

function addressIn(text: string): string | undefined {
  return isIP(text.trim()) ? canonicalAddress(text) : undefined;
}
