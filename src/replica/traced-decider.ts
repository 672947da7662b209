import type { HttpRequest } from "../request/http-request.js";
import type { CallMetadata, SpanAttributes, Tracer } from "../telemetry/tracer.js";
import { Decider } from "./decider.js";
import type { Decision } from "./decision.js";

/** Of the access log's fields. The others name an address or an account, and a path can hold a credential. */
const TRACED_FIELDS = new Set(["verdict", "consumer", "caller", "limiter", "group", "period", "limit"]);

/** Used only when tracing is on, so that otherwise Check pays nothing for it. */
export class TracedDecider extends Decider {
  constructor(
    private readonly tracer: Tracer,
    ...parts: ConstructorParameters<typeof Decider>
  ) {
    super(...parts);
  }

  override decide(request: HttpRequest, metadata: CallMetadata = {}): Promise<Decision> {
    return this.tracer.check(metadata, () => super.decide(request), attributesOf);
  }
}

function attributesOf({ denial, logFields }: Decision): SpanAttributes {
  const attributes: SpanAttributes = { "obp_limiter.verdict": denial ? "refused" : "undecided" };
  if (denial) attributes["obp_limiter.status"] = denial.status;
  for (const [name, value] of logFields) if (TRACED_FIELDS.has(name)) attributes[`obp_limiter.${name}`] = value;
  return attributes;
}
