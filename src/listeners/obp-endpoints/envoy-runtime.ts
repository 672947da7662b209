// What Envoy must know when a Check gets no answer, told beforehand through its runtime discovery service (RTDS).
import type { ObpResponse } from "../../obp/obp-client.js";

/** No route of Envoy's leads a client here. */
export const RUNTIME_PATH = "/v3/discovery:runtime";
const TYPE = "type.googleapis.com/envoy.service.runtime.v3.Runtime";

/** The value is the percentage of such calls that Envoy may shed or edit. envoy.yaml has the same two names. */
export function envoyRuntime(isEnforcing: boolean): ObpResponse {
  const percent = isEnforcing ? 100 : 0;
  const runtime = { "@type": TYPE, name: "obp-limiter", layer: { "obp_limiter.enforcing": percent } };
  const body = JSON.stringify({ version_info: `${percent}`, type_url: TYPE, resources: [runtime] });
  return { status: 200, headers: [["Content-Type", "application/json"]], body: Buffer.from(body) };
}
