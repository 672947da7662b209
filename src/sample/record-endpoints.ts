import { FEED_PATH } from "../records/obp-feed.js";
import type { Directory } from "./directory.js";
import { type Endpoint, endpoint, requireRole } from "./exchange.js";

export function recordEndpoints(directory: Directory): Endpoint[] {
  return [
    endpoint("GET", FEED_PATH, ({ caller }) => {
      requireRole(caller, "CanReadCallLimits");
      const now = Date.now();
      const rate_limits = [...directory.records.values()].map((record) => ({
        ...record,
        consumer_name: directory.consumers.get(record.consumer_id)?.name ?? "",
        is_active: Date.parse(record.from_date ?? "") <= now && now <= Date.parse(record.to_date ?? ""),
      }));
      return [200, { rate_limits }];
    }),
  ];
}
