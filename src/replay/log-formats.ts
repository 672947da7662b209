// One line of an access log, in any of the formats that can be replayed.
import { canonicalAddress } from "../caller/address.js";
import { isMapping, parseJson, stringField } from "../obp/json.js";

export type Format = "envoy_json" | "envoy_default" | "combined";

export interface Entry {
  readonly time: number;
  readonly method: string;
  readonly path: string;
  readonly status: number;
  readonly format: Format;
  readonly peer: string | undefined;
  /** As Envoy would show it, with the peer last. */
  readonly forwardedFor: string;
  /** What the limiter told Envoy of the call, as `verdictMetadata` writes it. */
  readonly logged: unknown;
}

const QUOTED = String.raw`"((?:[^"\\]|\\.)*)"`;
const REQUEST = String.raw`"([A-Z][A-Z-]*) (?:https?://[^/\s]*)?([/*]\S*)(?: HTTP/[\d.]+)?" (\d{1,3})`;
/** Istio puts more fields before the sizes. */
const ENVOY_DEFAULT = new RegExp(String.raw`^\[([\d-]+T[\d:.]+Z)\] ${REQUEST} .*? \d+ \d+ [\d-]+ [\d-]+ "([^"]*)"`);
/** The common format lacks the quoted fields. nginx's packages add a third, X-Forwarded-For. */
const COMBINED = new RegExp(
  String.raw`^(\S+) \S+ [^[]+ \[([^\]]+)\] ${REQUEST} \S+(?: ${QUOTED} ${QUOTED}(?: ${QUOTED})?)?`,
);
const COMBINED_TIME = /^(\d\d)\/([a-z]{3})\/(\d{4}):([\d:.]+ [+-]\d{4})$/i;
const WITH_ZONE = /^\d{4}-.*(Z|[+-]\d\d:?\d\d)$/;

export function readEntry(line: string): Entry | undefined {
  let entry: Entry | undefined;
  if (line.startsWith("{")) entry = fromJson(parseJson(line));
  else entry = line.startsWith("[") ? fromEnvoyDefault(line) : fromCombined(line);
  return Number.isFinite(entry?.time) ? entry : undefined;
}

function fromJson(json: unknown): Entry | undefined {
  const [time = "", method, path] = ["time", "method", "path"].map((name) => stringField(json, name));
  if (!isMapping(json) || !method || !path) return undefined;
  return {
    time: instantOf(time),
    method,
    path,
    status: Number(json.status),
    format: "envoy_json",
    peer: canonicalAddress(stringField(json, "peer") ?? ""),
    forwardedFor: stringField(json, "forwarded_for") ?? "",
    logged: json.limiter,
  };
}

function fromEnvoyDefault(line: string): Entry | undefined {
  const [, time = "", method, path = "", status, forwardedFor = ""] = ENVOY_DEFAULT.exec(line) ?? [];
  if (method === undefined) return undefined;
  const peer = canonicalAddress(forwardedFor.slice(forwardedFor.lastIndexOf(",") + 1));
  return {
    time: instantOf(time),
    method,
    path,
    status: Number(status),
    format: "envoy_default",
    peer,
    forwardedFor,
    logged: undefined,
  };
}

function fromCombined(line: string): Entry | undefined {
  const [, host = "", time = "", method, path = "", status, , , chain = "-"] = COMBINED.exec(line) ?? [];
  if (method === undefined) return undefined;
  const forwardedFor = chain === "-" ? host : `${chain},${host}`;
  return {
    time: instantOf(time),
    method,
    path,
    status: Number(status),
    format: "combined",
    peer: canonicalAddress(host),
    forwardedFor,
    logged: undefined,
  };
}

/** NaN for a time with no zone, which would be read in this machine's. */
function instantOf(text: string): number {
  if (WITH_ZONE.test(text)) return Date.parse(text);
  const [, day, month, year, rest] = COMBINED_TIME.exec(text) ?? [];
  return rest === undefined ? Number.NaN : Date.parse(`${day} ${month} ${year} ${rest}`);
}
