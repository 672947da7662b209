import type { Pattern } from "../../request/routes/path-tree.js";
import { consumerView, legacyCallLimits } from "./consumer-views.js";
import type { Handler } from "./exchange.js";
import { limiterConfig, limitingInfo } from "./limiter-reports.js";
import { createPenalty, deletePenalty, listPenalties } from "./penalty-endpoints.js";
import { allRecords, consumersRecords } from "./record-lists.js";
import { mirroredWrite, recordDeletion, recordUpdate, recordWrite } from "./record-writes.js";

export interface Endpoint extends Pattern {
  readonly handle: Handler;
}

const CONSUMER = "management/consumers/{consumer}";

/** Under any first segment and version: OBP refuses those that it does not serve. envoy.yaml routes these here. */
export const ENDPOINTS: readonly Endpoint[] = [
  endpoint("POST", `${CONSUMER}/consumer/rate-limits`, recordWrite),
  endpoint("PUT", `${CONSUMER}/consumer/rate-limits/{record}`, recordUpdate),
  endpoint("DELETE", `${CONSUMER}/consumer/rate-limits/{record}`, recordDeletion),
  endpoint("PUT", `${CONSUMER}/consumer/call-limits`, recordWrite),

  endpoint("POST", "banks/{bank}/api-products/{product}/subscriptions", mirroredWrite),
  endpoint("PUT", "management/api-product-subscriptions/{subscription}/status", mirroredWrite),
  endpoint("PUT", "my/api-product-subscriptions/{subscription}/status", mirroredWrite),
  endpoint("DELETE", "management/api-product-subscriptions/{subscription}", mirroredWrite),

  endpoint("GET", `${CONSUMER}/consumer/rate-limits`, consumersRecords),
  endpoint("GET", "management/rate-limits", allRecords),

  endpoint("GET", `${CONSUMER}/active-rate-limits`, consumerView),
  endpoint("GET", `${CONSUMER}/active-rate-limits/{hour}`, consumerView),
  endpoint("GET", `${CONSUMER}/call-counters`, consumerView),
  endpoint("GET", CONSUMER, consumerView),
  endpoint("GET", "consumers/current", consumerView),
  endpoint("GET", "my/consumers/{consumer}/usage", consumerView),
  endpoint("GET", `${CONSUMER}/consumer/call-limits`, legacyCallLimits),

  endpoint("GET", "rate-limiting", limitingInfo),
  endpoint("GET", "management/rate-limiter-config", limiterConfig),

  endpoint("POST", "management/ip-penalties", createPenalty),
  endpoint("GET", "management/ip-penalties", listPenalties),
  endpoint("DELETE", "management/ip-penalties/{address}", deletePenalty),
];

function endpoint(method: string, path: string, handle: Handler): Endpoint {
  return { methods: [method], path: `/{apiPathZero}/{version}/${path}`, handle };
}
