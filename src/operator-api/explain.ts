import type { MessageInitShape } from "@bufbuild/protobuf";
import { canonicalAddress } from "../caller/address.js";
import type { HttpRequest } from "../caller/http-request.js";
import type { ExplainRequest, ExplanationSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Counters, Marks, Quota, Tally } from "../policy/counting.js";
import { FailOpenStores } from "../policy/fail-open-stores.js";
import { ANONYMOUS, type Identities, type Identity } from "../policy/identity.js";
import { Pipeline } from "../policy/pipeline.js";
import { describeRoute } from "../routes/route-table.js";
import type { Replica } from "../service/replica.js";
import { invalid } from "./failures.js";
import { windowMessage } from "./messages.js";

/** Runs the real pipeline, on stores that read and never write. */
export async function explain(
  replica: Replica,
  request: ExplainRequest,
): Promise<MessageInitShape<typeof ExplanationSchema>> {
  const { policy, world, stores } = replica;
  const call = policy.reader.read(httpRequestIn(request));
  const windows: ReturnType<typeof windowMessage>[] = [];
  const found: Identity[] = call.credential === undefined ? [ANONYMOUS] : [];

  const counters: Counters = {
    peek: (subject, quota) => stores.counters.peek(subject, quota),
    async take(subject, quota) {
      const tally = await stores.counters.peek(subject, quota);
      if (!subject.startsWith("wasted:")) windows.push(...tally.usages.map((usage) => windowMessage(subject, usage)));
      return asIfCounted(tally, quota);
    },
  };
  const identities: Identities = {
    // So that every answer comes by way of `find`.
    known: () => undefined,
    async find(credential, inquiry) {
      const answer = await world.identities.find(credential, inquiry);
      if (answer.kind !== "refused") found.push(answer);
      return answer;
    },
  };
  const ignore = (): void => undefined;
  const dryWorld = { ...world, stores: new FailOpenStores(counters, readOnly(stores.marks), ignore), identities };
  const observer = { failedOpen: ignore, trippedInShadow: ignore };
  const verdict = await new Pipeline({ ...policy.rules, mode: "enforce" }, { ...dryWorld, observer }).decide(call);
  // A limit of 0 is decided without its counter.
  if (verdict.kind === "refused" && verdict.retryAfterMs === undefined)
    windows.push(windowMessage(verdict.subject, verdict.shown));

  const identity = found.at(-1);
  const message = verdict.kind === "refused" ? verdict.message : verdict.warning;
  return {
    mode: policy.rules.mode,
    route: call.route.path,
    routeSource: call.route.source,
    limitedBy: describeRoute(call.route),
    address: call.client?.address,
    caller: identity?.kind ?? "not asked",
    consumerId: identity?.kind === "consumer" ? identity.consumerId : undefined,
    windows,
    verdict: verdict.kind === "allowed" && message !== undefined ? "warned" : verdict.kind,
    message,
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

function asIfCounted(tally: Tally, quota: Quota): Tally {
  if (!tally.admitted && quota.counts === "served") return tally;
  const usages = tally.usages.map(({ window, count, resetMs }) => ({
    window,
    count: count + 1,
    resetMs: resetMs || window.period.ms,
  }));
  return { admitted: tally.admitted, usages };
}

function readOnly(marks: Marks): Marks {
  const nothing = async (): Promise<undefined> => undefined;
  return {
    get: (key) => marks.get(key),
    swap: (key) => marks.get(key),
    set: nothing,
    clear: nothing,
    claim: async () => true,
  };
}
