import { canonicalAddress } from "../../base/address.js";
import { parseJson, stringField } from "../../base/json.js";
import type { ExplainRequest } from "../../gen/obp/limiter/v1/operator_pb.js";
import { ANONYMOUS } from "../../policy/identity.js";
import type { Consumers } from "../../replica/consumers.js";
import { notesOn } from "../../replica/consumers.js";
import type { Decider, Explanation } from "../../replica/decider.js";
import { invalid } from "../../replica/service-error.js";
import type { HttpRequest } from "../../request/http-request.js";
import { describeRoute } from "../../request/routes/route-table.js";
import type { Api } from "./messages.js";
import { windowMessage } from "./messages.js";

export function explainApi(decider: Decider, consumers: Consumers): Api<"explain"> {
  return {
    async explain(request) {
      const consumer = request.consumer?.trim() ? await consumers.findKnown(request.consumer) : undefined;
      const explanation = await decider.explain(httpRequestIn(request), consumer?.id);
      const { mode, call, windows, outcome, decision, failOpens } = explanation;
      const caller = call.findings.caller ?? (call.credential === undefined ? ANONYMOUS : undefined);
      const readsBody = call.route.login === "siwe" || call.route.login === "verify_credentials";
      return {
        mode,
        route: call.route.path,
        routeSource: call.route.source,
        limitedBy: describeRoute(call.route),
        address: call.client?.address,
        caller: caller?.kind ?? "not asked",
        consumerId: caller?.kind === "consumer" ? caller.consumerId : undefined,
        windows: windows.map(({ subject, usage }) => windowMessage(subject, usage)),
        verdict: outcome,
        status: decision.denial?.status,
        message: messageOf(explanation),
        failOpens: mode === "off" ? [] : [...failOpens],
        notes: [
          ...(consumer === undefined ? [] : notesOn(consumer)),
          ...(readsBody && !request.body
            ? ["this login names its account in the body, so give one to see that limit"]
            : []),
        ],
      };
    },
  };
}

/** What the client is told; or, of a call that is served, what enforce mode would tell it. */
function messageOf({ call, verdict, decision: { denial } }: Explanation): string | undefined {
  // OBP's own answer may quote the credential.
  if (verdict.kind === "refused" && verdict.obpAnswer !== undefined && denial !== undefined)
    return `OBP's own rejection of the credential, in place of: ${verdict.message}`;
  if (verdict.kind === "refused") return verdict.message;
  return stringField(parseJson(denial?.body ?? ""), "message") ?? verdict.warning ?? call.findings.shadowTrip?.message;
}

function httpRequestIn({ method, path, headers: lines, from, body }: ExplainRequest): HttpRequest {
  const peer = canonicalAddress(from || "127.0.0.1");
  if (peer === undefined) throw invalid(`${JSON.stringify(from)} is not an IP address`);
  if (!path.startsWith("/")) throw invalid("the path must start with /");
  const headers: Record<string, string> = Object.create(null);
  // The last is what Envoy adds.
  for (const line of [...lines, `x-forwarded-for: ${peer}`]) {
    const [, name, value = ""] = /^([\w-]+):([^\r\n\0]*)$/.exec(line.trim()) ?? [];
    // Not quoted, since it may be a credential.
    if (name === undefined) throw invalid('a header is written "Name: value"');
    const key = name.toLowerCase();
    headers[key] = key in headers ? `${headers[key]},${value.trim()}` : value.trim();
  }
  return {
    method: method.toUpperCase(),
    path,
    headers,
    body: body ? Buffer.from(body) : undefined,
    peer,
    peerCertificate: "",
  };
}
