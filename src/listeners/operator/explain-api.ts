import { canonicalAddress } from "../../base/address.js";
import type { ExplainRequest } from "../../gen/obp/limiter/v1/operator_pb.js";
import { ANONYMOUS } from "../../policy/identity.js";
import type { Decider } from "../../replica/decider.js";
import { invalid } from "../../replica/service-error.js";
import type { HttpRequest } from "../../request/http-request.js";
import { describeRoute } from "../../request/routes/route-table.js";
import type { Api } from "./messages.js";
import { windowMessage } from "./messages.js";

export function explainApi(decider: Decider): Api<"explain"> {
  return {
    async explain(request) {
      const { mode, call, windows, verdict } = await decider.explain(httpRequestIn(request));
      const caller = call.credential === undefined ? ANONYMOUS : call.findings.caller;
      const message = verdict.kind === "refused" ? verdict.message : verdict.warning;
      return {
        mode,
        route: call.route.path,
        routeSource: call.route.source,
        limitedBy: describeRoute(call.route),
        address: call.client?.address,
        caller: caller?.kind ?? "not asked",
        consumerId: caller?.kind === "consumer" ? caller.consumerId : undefined,
        windows: windows.map(({ subject, usage }) => windowMessage(subject, usage)),
        verdict: verdict.kind === "allowed" && message !== undefined ? "warned" : verdict.kind,
        message,
      };
    },
  };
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
    body: body === undefined ? undefined : Buffer.from(body),
    peer,
    peerCertificate: "",
  };
}
