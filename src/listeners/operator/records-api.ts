import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { InputError } from "../../base/problems.js";
import { forEachInSlices } from "../../base/slices.js";
import type { ImportRecordsRequest } from "../../gen/obp/limiter/v1/operator_pb.js";
import { MINUTE } from "../../policy/periods.js";
import type { Consumers } from "../../replica/consumers.js";
import type { Records, RecordTerms } from "../../replica/records.js";
import { conflict, invalid } from "../../replica/service-error.js";
import { MAX_IMPORTED, RecordImport } from "../../stores/records/record-import.js";
import type { StoredRecord } from "../../stores/records/stored-record.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";
import { changeMessage, documentIn, instantIn, limitsIn, recordMessage, someLimitsIn } from "./messages.js";

const PAGE_SIZE = 250;

export function recordsApi(
  records: Records,
  consumers: Consumers,
): Api<"listRecords" | "addRecord" | "updateRecord" | "removeRecord" | "importRecords"> {
  const listings = new LRUCache<string, readonly StoredRecord[]>({
    max: 8,
    ttl: MINUTE.ms,
    updateAgeOnGet: true,
    ttlAutopurge: true,
  });

  const beginListing = async (consumer: string | undefined, source: string | undefined): Promise<string> => {
    if (source !== undefined && source !== "obp" && source !== "local") throw invalid("the source is obp or local");
    const listed: StoredRecord[] = [];
    const all = consumer === undefined ? records.all() : records.of((await consumers.findKnown(consumer)).id);
    await forEachInSlices(all, (record) => (source ?? record.source) === record.source && listed.push(record));
    const listing = randomUUID();
    listings.set(listing, listed);
    return `${listing}:0`;
  };

  return {
    async listRecords({ consumer, source, pageToken }) {
      const [listing = "", offset] = (pageToken || (await beginListing(consumer, source))).split(":");
      const listed = listings.get(listing);
      if (listed === undefined) throw conflict("that page has expired, or is another replica's; start again");
      const end = Number(offset) + PAGE_SIZE;
      const isLast = !(end < listed.length);
      if (isLast) listings.delete(listing);
      return {
        records: listed.slice(Number(offset), end).map(recordMessage),
        nextPageToken: isLast ? undefined : `${listing}:${end}`,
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
      const imported = new RecordImport();
      let first: ImportRecordsRequest | undefined;
      for await (const request of requests) {
        first ??= request;
        if (imported.count + request.records.length > MAX_IMPORTED)
          throw invalid(`an import has at most ${MAX_IMPORTED} records`);
        await forEachInSlices(request.records, (record) => imported.add(documentIn(record)));
      }
      if (imported.problems.length > 0) throw invalid(new InputError(imported.problems).message);
      // A client that was cut off may not have sent all of its records.
      context.signal.throwIfAborted();
      return changeMessage(await records.import(imported, writeOptions(first ?? {}, context)));
    },
  };
}

function datesIn({ fromDate, toDate }: { fromDate?: string; toDate?: string }): Omit<RecordTerms, "limits"> {
  return { from: instantIn(fromDate), to: instantIn(toDate) };
}
