// What is to be done with a request, in HTTP's terms. A listener puts it into its own protocol.

import { randomUUID } from "node:crypto";
import type { Call } from "../policy/call.js";
import { outcomeOf } from "../policy/call.js";
import { TOO_LONG } from "../policy/identification.js";
import { QUOTA_CODE } from "../policy/messages.js";
import type { Rules } from "../policy/pipeline.js";
import type { Refused, Verdict } from "../policy/verdict.js";
import type { ReadCall } from "../request/call-reader.js";
import { MAX_CREDENTIAL_BYTES } from "../request/credentials.js";
import type { HeaderEdits, HttpRequest } from "../request/http-request.js";
import { isGrpc } from "../request/http-request.js";
import { MAX_PATH_BYTES, MAX_PATH_SEGMENTS } from "../request/routes/spellings.js";
import type { Header } from "./limit-headers.js";
import { limitHeaders } from "./limit-headers.js";

export interface Decision {
  /** The client's answer. Without one, the request goes on to OBP. */
  readonly denial: { readonly status: number; readonly body: string } | undefined;
  /** For the client. They replace any of the same name that OBP sends. */
  readonly headers: readonly Header[];
  /** For the request, on its way to OBP. */
  readonly edits: Pick<HeaderEdits, "set" | "remove"> | undefined;
  /** For the access log: enough to see why the call was refused, and to replay it. */
  readonly logFields: readonly LogField[];
}

/** The settings that shape a decision. */
export interface Style {
  readonly mode: Rules["mode"];
  readonly ietfHeaders: boolean;
}

export type LogField = readonly [name: string, value: string];

export const PASS: Decision = { denial: undefined, headers: [], edits: undefined, logFields: [] };

const JSON_TYPE: Header = ["content-type", "application/json"];
const GRPC_RESOURCE_EXHAUSTED: Header = ["grpc-status", "8"];
const GRPC_UNAUTHENTICATED: Header = ["grpc-status", "16"];

/** Outside enforce mode, a request that is served is not changed, and neither is its response. */
export function decisionOn(call: ReadCall, verdict: Verdict, request: HttpRequest, style: Style): Decision {
  const { mode, ietfHeaders } = style;
  if (mode === "off") return PASS;
  if (verdict.kind === "refused") {
    // No limit has been reached, and the headers would say that one has.
    const isTooLong = verdict.obpAnswer?.status === TOO_LONG;
    return denial(call, verdict, isTooLong ? [] : limitHeaders(verdict, ietfHeaders), request);
  }
  if (call.oversized !== undefined) return undecided(call, style);
  const logFields = logFieldsOf(call, verdict);
  if (mode === "shadow") return { ...PASS, logFields };
  return { denial: undefined, headers: limitHeaders(verdict, ietfHeaders), edits: editsFor(call), logFields };
}

/** For a call that could not be read, or decided in time. OBP must still not see what the caller has not proven. */
export function undecided(call: ReadCall, { mode }: Style): Decision {
  if (mode !== "enforce") return PASS;
  // Time may have run out while its penalty was counted.
  call.readContents?.();
  return call.oversized === undefined ? { ...PASS, edits: editsFor(call) } : oversizedDenial(call.oversized);
}

function denial(call: Call, refusal: Refused, headers: readonly Header[], request: HttpRequest): Decision {
  const { obpAnswer, message } = refusal;
  const grpc = isGrpc(request);
  // Envoy puts the body into grpc-message, and would map a 429 to UNAVAILABLE, which clients retry.
  const grpcStatus = obpAnswer ? GRPC_UNAUTHENTICATED : GRPC_RESOURCE_EXHAUSTED;
  return {
    denial: obpAnswer ?? { status: 429, body: grpc ? message : refusalBody(refusal, request.path) },
    headers: [grpc ? grpcStatus : JSON_TYPE, correlationId(), ...headers],
    edits: undefined,
    logFields: logFieldsOf(call, refusal),
  };
}

const OVERSIZED = {
  path: { status: 414, message: `The path may be ${MAX_PATH_BYTES} bytes and ${MAX_PATH_SEGMENTS} segments at most.` },
  credential: { status: 431, message: `The credential headers may be ${MAX_CREDENTIAL_BYTES} bytes at most.` },
} as const;

function oversizedDenial(part: keyof typeof OVERSIZED): Decision {
  const { status, message } = OVERSIZED[part];
  return {
    denial: { status, body: JSON.stringify({ code: status, message }) },
    headers: [JSON_TYPE, correlationId()],
    edits: undefined,
    logFields: [
      ["verdict", "refused"],
      ["oversized", part],
    ],
  };
}

/** A refusal never reaches OBP, which gives each of its own answers one. */
function correlationId(): Header {
  return ["correlation-id", randomUUID()];
}

function editsFor({ edits, findings: { caller } }: ReadCall): Decision["edits"] {
  if (edits?.removeIfAnonymous === undefined || caller?.kind !== "failed") return edits;
  return { set: edits.set, remove: [...edits.remove, edits.removeIfAnonymous] };
}

function logFieldsOf(call: Call, verdict: Verdict): LogField[] {
  const { caller, shadowTrip } = call.findings;
  const fields: LogField[] = [["verdict", outcomeOf(call, verdict)]];
  if (caller?.kind === "consumer") fields.push(["consumer", caller.consumerId]);
  else if (caller !== undefined) fields.push(["caller", caller.kind]);
  const trip = verdict.kind === "refused" ? verdict : shadowTrip;
  if (trip !== undefined)
    fields.push(
      ["limiter", trip.limiter],
      ["subject", trip.subject],
      ["period", trip.shown.window.period.name],
      ["limit", `${trip.shown.window.limit}`],
    );
  if (call.route.group !== undefined) fields.push(["group", call.route.group]);
  if (call.client?.unlogged) fields.push(["address", call.client.address]);
  if (call.account !== undefined) fields.push(["account", call.account]);
  if (call.channel !== undefined) fields.push(["channel", call.channel]);
  if (call.credential?.fromGateway) fields.push(["gateway", "true"]);
  return fields;
}

/** `target` is the path with its query, which is what OBP looks at. */
function refusalBody({ limiter, message }: Refused, target: string): string {
  // OBP runs these two limiters before it knows which standard a URL belongs to.
  const beforeRouting = limiter === "penalty" || limiter === "self_service";
  if (beforeRouting || !target.includes("berlin-group")) return JSON.stringify({ code: 429, message });
  const code = message.startsWith(QUOTA_CODE) ? "ACCESS_EXCEEDED" : "429";
  return JSON.stringify({
    tppMessages: [{ category: "ERROR", code, path: target.slice(0, MAX_PATH_BYTES), text: message }],
  });
}
