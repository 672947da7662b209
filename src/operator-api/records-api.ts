import { randomUUID } from "node:crypto";
import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import { LRUCache } from "lru-cache";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { MINUTE } from "../policy/periods.js";
import { localRecord, type StoredRecord } from "../records/stored-record.js";
import { loadedView } from "../service/consumer-reports.js";
import type { Replica } from "../service/replica.js";
import { forEachInTurns } from "../timing/in-turns.js";
import { authorOf } from "./access.js";
import { findConsumer, findKnownConsumer, notesOn } from "./consumer-lookup.js";
import { invalid, notFound } from "./failures.js";
import { instantIn, iso, limitsIn, recordMessage, someLimitsIn } from "./messages.js";
import type { RecordEditor } from "./record-editor.js";

const PAGE_SIZE = 250;
/** What OBP gives a subscription that has no end. */
const NO_END = Date.UTC(2100, 0);

type RecordsApi = Pick<
  ServiceImpl<typeof OperatorService>,
  "listRecords" | "addRecord" | "updateRecord" | "removeRecord"
>;

export function recordsApi(replica: Replica, editor: RecordEditor): RecordsApi {
  const listings = new LRUCache<string, readonly StoredRecord[]>({
    max: 8,
    ttl: MINUTE.ms,
    updateAgeOnGet: true,
    ttlAutopurge: true,
  });

  const beginListing = async (consumer: string | undefined, source: string | undefined): Promise<string> => {
    if (source !== undefined && source !== "obp" && source !== "local") throw invalid("the source is obp or local");
    const view = loadedView(replica);
    const records: StoredRecord[] = [];
    const all = consumer === undefined ? view : (view.of((await findKnownConsumer(replica, consumer)).id) ?? []);
    await forEachInTurns(all, (record) => (source ?? record.source) === record.source && records.push(record));
    const listing = randomUUID();
    listings.set(listing, records);
    return `${listing}:0`;
  };

  return {
    async listRecords({ consumer, source, pageToken }) {
      const [listing = "", offset] = (pageToken || (await beginListing(consumer, source))).split(":");
      const records = listings.get(listing);
      if (records === undefined)
        throw new ConnectError("that page has expired, or is another replica's; start again", Code.FailedPrecondition);
      const end = Number(offset) + PAGE_SIZE;
      const isLast = !(end < records.length);
      if (isLast) listings.delete(listing);
      return {
        records: records.slice(Number(offset), end).map(recordMessage),
        nextPageToken: isLast ? undefined : `${listing}:${end}`,
      };
    },

    addRecord: (request, context) =>
      editor.edit(authorOf(context, request.reason), request.dryRun, async (view) => {
        const consumer = await findConsumer(replica, request.consumer);
        const id = request.rateLimitingId?.trim() || randomUUID();
        if (editor.localCopies(view, id).length > 0)
          throw new ConnectError(`there is a record ${id} already`, Code.AlreadyExists);
        const dates = { from: instantIn(request.fromDate) ?? Date.now(), to: instantIn(request.toDate) ?? NO_END };
        const record = inOrder(localRecord({ id, consumerId: consumer.id, ...dates }, someLimitsIn(request.limits)));
        return { changes: [editor.changeTo(view, record)], notes: notesOn(consumer) };
      }),

    updateRecord: (request, context) =>
      editor.edit(authorOf(context, request.reason), request.dryRun, async (view) => {
        const old = editor.localCopies(view, request.rateLimitingId)[0]?.record;
        if (old === undefined) throw notFound(`there is no record ${request.rateLimitingId}`);
        const [from, to] = [instantIn(request.fromDate), instantIn(request.toDate)];
        const limits = from === undefined && to === undefined ? someLimitsIn(request.limits) : limitsIn(request.limits);
        const record = inOrder({
          ...old,
          from: from ?? old.from,
          to: to ?? old.to,
          limits: { ...old.limits, ...limits },
        });
        return { changes: [editor.changeTo(view, record)] };
      }),

    removeRecord: (request, context) =>
      editor.edit(authorOf(context, request.reason), request.dryRun, async (view) => {
        // Every copy, or the next would take its place.
        const copies = editor.localCopies(view, request.rateLimitingId, "DELETE");
        if (copies.length === 0) throw notFound(`there is no record ${request.rateLimitingId}`);
        return { changes: copies.map(({ key, record }) => ({ key, before: record, after: undefined })) };
      }),
  };
}

function inOrder(record: StoredRecord): StoredRecord {
  if (record.to < record.from)
    throw invalid(`the record would end at ${iso(record.to)}, before it starts at ${iso(record.from)}`);
  return record;
}
