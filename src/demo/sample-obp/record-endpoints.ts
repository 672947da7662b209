import { randomUUID } from "node:crypto";
import { obpDate, parseJson } from "../../base/json.js";
import { LIMIT_FIELDS } from "../../stores/records/stored-record.js";
import type { Consumer, Directory, SampleRecord } from "./directory.js";
import { type Context, type Endpoint, guarded, ObpError } from "./exchange.js";

export const CONSUMER = "management/consumers/{consumer}";
const SCOPE_FIELDS = ["api_version", "api_name", "bank_id"];

export function namedConsumer(directory: Directory, id = ""): Consumer {
  const consumer = directory.consumers.get(id);
  if (consumer !== undefined) return consumer;
  throw new ObpError(
    404,
    `OBP-30019: Consumer not found. Please specify a valid value for CONSUMER_ID. Current ConsumerId is ${id}`,
  );
}

/** The sample has no limiter, so these are what OBP reports once its own is switched off. */
export function idleLimits(at = Date.now()): object {
  const limits = LIMIT_FIELDS.map((field) => [`active_${field.replace("call_limit", "rate_limit")}`, -1]);
  return { considered_rate_limit_ids: [], active_at_date: obpDate(at), ...Object.fromEntries(limits) };
}

export function recordEndpoints(directory: Directory): Endpoint[] {
  const { records } = directory;
  const of = ({ id }: Consumer): SampleRecord[] => [...records.values()].filter((record) => record.consumer_id === id);
  const save = (consumer: Consumer, fields: Record<string, string | undefined>, old?: SampleRecord): SampleRecord => {
    const now = obpDate(Date.now());
    const record = {
      rate_limiting_id: randomUUID(),
      consumer_id: consumer.id,
      created_at: now,
      ...old,
      ...fields,
      updated_at: now,
    };
    records.set(record.rate_limiting_id, record);
    return record;
  };

  return [
    guarded(6, `POST ${CONSUMER}/consumer/rate-limits`, "CanCreateRateLimits", (context) => {
      const fields = recordFields(context, "The Json body should be the CallLimitPostJsonV600");
      const consumer = namedConsumer(directory, context.named.consumer);
      requireIntegers(fields, new ObpError(400, "OBP-50000: Unknown Error."));
      return [201, { ...save(consumer, fields), consumer_id: undefined }];
    }),
    // On v7 an unknown record still succeeds, and the record is not checked against the Consumer.
    guarded(6, `PUT ${CONSUMER}/consumer/rate-limits/{record}`, "CanUpdateRateLimits", (context) => {
      const fields = recordFields(context, "The Json body should be the CallLimitPostJsonV400");
      const consumer = namedConsumer(directory, context.named.consumer);
      requireIntegers(fields, new ObpError(500, "OBP-50000: Unknown Error."));
      const old = records.get(context.named.record ?? "");
      if (old === undefined && directory.generation === "v6")
        throw new ObpError(400, "OBP-30023: Cannot update Consumer ");
      if (old !== undefined) save(consumer, fields, old);
      return [200, idleLimits()];
    }),
    guarded(6, `DELETE ${CONSUMER}/consumer/rate-limits/{record}`, "CanDeleteRateLimits", ({ named }) => {
      namedConsumer(directory, named.consumer);
      if (directory.generation === "v6") {
        const owner = records.get(named.record ?? "")?.consumer_id;
        if (owner !== named.consumer)
          throw new ObpError(owner ? 400 : 404, "OBP-50005: An unspecified or internal error occurred.");
      }
      records.delete(named.record ?? "");
      return [204];
    }),
    guarded(3.1, `PUT ${CONSUMER}/consumer/call-limits`, "CanUpdateRateLimits", (context) => {
      const fields = recordFields(context, "CallLimitPostJsonV400");
      const consumer = namedConsumer(directory, context.named.consumer);
      requireIntegers(fields, new ObpError(400, "OBP-30023: Cannot update Consumer "));
      save(
        consumer,
        fields,
        of(consumer).findLast((old) => SCOPE_FIELDS.every((field) => old[field] === fields[field])),
      );
      return [200, fields];
    }),
    guarded(5.1, `GET ${CONSUMER}/consumer/rate-limits`, "CanReadCallLimits", ({ named }) => {
      const hidden = Object.fromEntries(["consumer_id", ...SCOPE_FIELDS].map((field) => [field, undefined]));
      return [
        200,
        { limits: of(namedConsumer(directory, named.consumer)).map((record) => ({ ...record, ...hidden })) },
      ];
    }),
    guarded(7, "GET management/rate-limits", "CanReadCallLimits", () => {
      const now = obpDate(Date.now());
      const rate_limits = [...records.values()].map((record) => ({
        ...record,
        consumer_name: directory.consumers.get(record.consumer_id)?.name ?? "",
        is_active: `${record.from_date}` <= now && now <= `${record.to_date}`,
      }));
      return [200, { rate_limits }];
    }),
  ];
}

/** Dates have one spelling, and a number is taken as its text. */
function recordFields({ request }: Context, shape: string): Record<string, string | undefined> {
  const body: Record<string, unknown> = Object(parseJson(request.body));
  const isDate = (value: unknown): boolean => /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/.test(String(value));
  if (!isDate(body.from_date) || !isDate(body.to_date) || LIMIT_FIELDS.some((field) => body[field] === undefined)) {
    throw new ObpError(400, `OBP-10001: Incorrect json format. ${shape}`);
  }
  const names = ["from_date", "to_date", ...SCOPE_FIELDS, ...LIMIT_FIELDS];
  return Object.fromEntries(names.map((name) => [name, String(body[name] ?? "").trim() || undefined]));
}

function requireIntegers(fields: Record<string, string | undefined>, error: ObpError): void {
  if (!LIMIT_FIELDS.every((field) => /^-?\d+$/.test(fields[field] ?? ""))) throw error;
}
