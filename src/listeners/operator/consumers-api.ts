import type { ConsumerSearch } from "../../replica/consumer-search.js";
import { invalid } from "../../replica/service-error.js";
import type { Api } from "./messages.js";

const MAX_LISTED = 100;

export function consumersApi(consumers: ConsumerSearch): Api<"listConsumers"> {
  return {
    async listConsumers({ search, limit = 20 }) {
      if (limit < 1 || limit > MAX_LISTED) throw invalid(`the limit must be from 1 to ${MAX_LISTED}`);
      return consumers.search(search, limit);
    },
  };
}
