import { z } from "zod";
import { parseRange, rangeText } from "../../base/address-ranges.js";
import { type Mapping, mappingsIn, obpDate, parseJson, stringField } from "../../base/json.js";
import { causeOf } from "../../base/outage.js";
import { mapInSlices } from "../../base/slices.js";
import type { ObpResponse } from "../../obp/obp-client.js";
import { jsonOf } from "../../obp/obp-client.js";
import type { Penalty } from "../../policy/penalty.js";
import { errorAnswer, type Handler, limiterError, report, succeeded, withJson } from "./exchange.js";

const instant = z.string().transform(Date.parse).pipe(z.number());
const obpPenalty = z.object({
  ip_address: z.string().transform(canonical).pipe(z.string()),
  per_minute_limit: z.int().min(0),
  reason: z.string(),
  created_by_user_id: z.string(),
  created_at: instant,
  expires_at: instant,
});

export const createPenalty: Handler = async ({ penalties, propagated, body, askObp, description }) => {
  // Anyone can call this, so the body is not parsed before OBP has checked the Role. An empty object lets it do that,
  // and then fails before it stores anything.
  const authorised = await askObp(Buffer.from("{}"));
  if (!hasCode(authorised, "OBP-10001")) return authorised;
  const address = canonical(stringField(parseJson(body.toString()), "ip_address") ?? "");
  if (address !== undefined && penalties.named(address) !== undefined) {
    // OBP does not know of a penalty that was added with the limiter's own commands.
    return errorAnswer(409, "OBP-10064: This IP address already has a penalty. Remove it first to change it.");
  }

  const answer = await askObp();
  if (!succeeded(answer)) return answer;
  try {
    const made = obpPenalty.parse(jsonOf(answer));
    const penalty: Penalty = {
      range: made.ip_address,
      perMinute: made.per_minute_limit,
      reason: made.reason,
      createdBy: made.created_by_user_id,
      createdAt: made.created_at,
      expiresAt: made.expires_at,
      inObp: true,
    };
    const author = { by: `OBP user ${penalty.createdBy}, by ${description}`, why: penalty.reason };
    if ((await penalties.store([penalty], author)).length === 0) throw new Error("it has just been given another");
  } catch (error) {
    return limiterError(
      503,
      `OBP has stored the penalty, but the limiter could not: ${causeOf(error)}. Remove it and add it again.`,
    );
  }
  await propagated();
  return answer;
};

/** Ours, and any that only OBP has, since it enforces those itself. */
export const listPenalties = report(async (answer, { penalties }) => {
  const json = jsonOf(answer);
  const ours = await penalties.list();
  const obps = mappingsIn(json.ip_penalties);
  const onlyObps = obps.filter(({ ip_address }) => penalties.named(canonical(String(ip_address)) ?? "") === undefined);
  const all = [...(await mapInSlices(ours, inObpsShape)), ...onlyObps];
  return withJson(answer, {
    ...json,
    ip_penalties: all.sort((a, b) => (String(a.expires_at) < String(b.expires_at) ? -1 : 1)),
  });
});

export const deletePenalty: Handler = async ({ penalties, propagated, named, askObp, description }) => {
  const answer = await askObp();
  const range = parseRange(named.address ?? "");
  // "No such penalty" comes after the Role is checked, so it proves the Role too.
  if (range === undefined || !(succeeded(answer) || hasCode(answer, "OBP-10065"))) return answer;
  const author = { by: `an OBP user, by ${description}` };
  const { removed, stillCoveredBy } = await penalties.remove([rangeText(range)], { author, dryRun: false });
  const wider = stillCoveredBy[0]?.range;
  if (wider !== undefined && (succeeded(answer) || removed.length > 0)) {
    return limiterError(
      409,
      `That penalty is removed, but the one on ${wider} still applies. DELETE ip-penalties/${encodeURIComponent(wider)} lifts it.`,
    );
  }
  if (removed.length === 0) return answer;
  await propagated();
  return { ...answer, status: 204, body: Buffer.alloc(0) };
};

function canonical(text: string): string | undefined {
  const range = parseRange(text);
  return range && rangeText(range);
}

function hasCode({ body }: ObpResponse, code: string): boolean {
  return stringField(parseJson(body.toString()), "message")?.startsWith(code) ?? false;
}

function inObpsShape({ range, perMinute, reason, createdBy, createdAt, expiresAt }: Penalty): Mapping {
  return {
    ip_address: range,
    per_minute_limit: perMinute,
    reason,
    created_by_user_id: createdBy,
    created_at: obpDate(createdAt),
    expires_at: obpDate(expiresAt),
  };
}
