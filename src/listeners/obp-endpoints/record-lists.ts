// OBP's lists of records, with the local ones after its own.
import { type Mapping, obpDate } from "../../base/json.js";
import { inSlices } from "../../base/slices.js";
import type { ObpResponse } from "../../obp/obp-client.js";
import type { StoredRecord } from "../../stores/records/stored-record.js";
import { limitsAsText } from "./consumer-views.js";
import { report, withBody } from "./exchange.js";

export const consumersRecords = report((answer, { records, named: { consumer = "" } }) =>
  withLocal(answer, records.of(consumer), listed),
);

export const allRecords = report((answer, { records, consumers }) => {
  const now = Date.now();
  return withLocal(answer, records.all(), (record) => ({
    ...listed(record),
    consumer_id: record.consumerId,
    consumer_name: record.consumerName ?? consumers.nameOf(record.consumerId) ?? "",
    api_version: record.apiVersion,
    api_name: record.apiName,
    bank_id: record.bankId,
    is_active: record.from <= now && now <= record.to,
  }));
});

function listed(record: StoredRecord): Mapping {
  const { id, from, to, limits, createdAt = from, updatedAt = createdAt } = record;
  return {
    rate_limiting_id: id,
    from_date: obpDate(from),
    to_date: obpDate(to),
    ...limitsAsText(limits),
    created_at: obpDate(createdAt),
    updated_at: obpDate(updatedAt),
    source: "local",
  };
}

/** The answer is an object that holds one list. It is not parsed, since a large one would hold up Check. */
async function withLocal(
  answer: ObpResponse,
  records: Iterable<StoredRecord>,
  itemOf: (record: StoredRecord) => Mapping,
): Promise<ObpResponse> {
  const { body } = answer;
  const end = body.lastIndexOf("]");
  if (end === -1) throw new Error("OBP's answer holds no list");
  const pieces = [body.subarray(0, end)];
  let separator = body.lastIndexOf("}", end) === -1 ? "" : ",";
  for await (const slice of inSlices(records)) {
    const items = slice.filter(({ source }) => source === "local").map((record) => JSON.stringify(itemOf(record)));
    if (items.length === 0) continue;
    pieces.push(Buffer.from(`${separator}\n${items.join(",\n")}`));
    separator = ",";
  }
  return pieces.length === 1 ? answer : withBody(answer, Buffer.concat([...pieces, body.subarray(end)]));
}
