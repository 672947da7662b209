import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { readLastInstant } from "../../base/instant.js";
import { forEachInSlices, inSlices } from "../../base/slices.js";
import type { ImportRecordsRequest, ListRecordsRequest } from "../../gen/obp/limiter/v1/operator_pb.js";
import { MINUTE } from "../../policy/periods.js";
import type { Consumers } from "../../replica/consumers.js";
import { type Entry, Importer } from "../../replica/importer.js";
import type { Overrides } from "../../replica/overrides.js";
import type { Records, RecordTerms } from "../../replica/records.js";
import { conflict, invalid } from "../../replica/service-error.js";
import type { StoredRecord } from "../../stores/records/stored-record.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import {
  changeMessage,
  documentIn,
  instantIn,
  limitsIn,
  overrideDocumentIn,
  recordMessage,
  someLimitsIn,
} from "./messages.js";

const PAGE_SIZE = 250;

export function recordsApi(
  records: Records,
  overrides: Overrides,
  consumers: Consumers,
): Api<"listRecords" | "addRecord" | "updateRecord" | "removeRecord" | "importRecords"> {
  const listings = new LRUCache<string, readonly StoredRecord[]>({
    max: 8,
    ttl: MINUTE.ms,
    updateAgeOnGet: true,
    ttlAutopurge: true,
  });

  const beginListing = async ({ consumer, source, activeFirst }: ListRecordsRequest): Promise<string> => {
    if (source !== undefined && source !== "obp" && source !== "local") throw invalid("the source is obp or local");
    if (activeFirst && consumer === undefined) throw invalid("active_first needs a consumer");
    const id = consumer === undefined ? undefined : (await consumers.findKnown(consumer)).id;
    const all = id === undefined ? records.all() : activeFirst ? records.activeFirst(id) : records.of(id);
    const listed: StoredRecord[] = [];
    await forEachInSlices(all, (record) => (source ?? record.source) === record.source && listed.push(record));
    const listing = randomUUID();
    listings.set(listing, listed);
    return `${listing}:0`;
  };

  return {
    async listRecords(request) {
      const [listing = "", offset] = (request.pageToken || (await beginListing(request))).split(":");
      const listed = listings.get(listing);
      if (listed === undefined) throw conflict("that page has expired, or is another replica's; start again");
      const end = Number(offset) + PAGE_SIZE;
      const isLast = !(end < listed.length);
      if (isLast) listings.delete(listing);
      return {
        records: listed.slice(Number(offset), end).map(recordMessage),
        nextPageToken: isLast ? undefined : `${listing}:${end}`,
        total: listed.length,
      };
    },

    async addRecord(request, context) {
      const terms = { ...datesIn(request), limits: someLimitsIn(request.limits) };
      return changeMessage(
        await records.add(request.consumer, request.rateLimitingId, terms, writeOptions(request, context)),
      );
    },

    async updateRecord(request, context) {
      const { from, to } = datesIn(request);
      const limits = from === undefined && to === undefined ? someLimitsIn(request.limits) : limitsIn(request.limits);
      return changeMessage(
        await records.update(request.rateLimitingId, { from, to, limits }, writeOptions(request, context)),
      );
    },

    async removeRecord(request, context) {
      return changeMessage(await records.remove(request.rateLimitingId, writeOptions(request, context)));
    },

    async importRecords(requests, context) {
      let first: ImportRecordsRequest | undefined;
      let importer: Importer | undefined;
      const counts = { record: 0, override: 0 };
      for await (const request of requests) {
        first ??= request;
        importer ??= new Importer(records, overrides, consumers, request.force);
        for await (const slice of inSlices(entriesIn(request, counts))) await importer.add(slice);
      }
      // A client that was cut off may not have sent all of its records.
      context.signal.throwIfAborted();
      importer ??= new Importer(records, overrides, consumers, false);
      return changeMessage(await importer.finish(writeOptions(first ?? {}, context)));
    },
  };
}

/** `counts` is how many of each kind the import has had so far. */
function entriesIn(
  { records, overrides, places }: ImportRecordsRequest,
  counts: Record<"record" | "override", number>,
): Entry[] {
  return [...records.map(documentIn), ...overrides.map(overrideDocumentIn)].map((document, at) => {
    const kind = at < records.length ? "record" : "override";
    const number = ++counts[kind];
    return { place: places[at]?.slice(0, 80) ?? `${kind} ${number}`, isOverride: kind === "override", document };
  });
}

function datesIn({ fromDate, toDate }: { fromDate?: string; toDate?: string }): Omit<RecordTerms, "limits"> {
  return { from: instantIn(fromDate), to: instantIn(toDate, readLastInstant) };
}
