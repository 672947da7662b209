// One line of an access log, in any of the formats that can be replayed.
import { canonicalAddress } from "../base/address.js";
import { isMapping, parseJson, stringField } from "../base/json.js";

export type Format = "envoy_json" | "envoy_default" | "combined";

export interface Entry {
  readonly time: number;
  /** Empty on the line of a connection that made no readable request. */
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

/** Room for what kubectl, Docker, syslog or a virtual host's name puts before a line. */
const PREFIX = "^(.{0,400}?)";
const TEXT = String.raw`(?:[^"\\]|\\.)*`;
const REQUEST = String.raw`"(?:([A-Z][A-Z-]*) (?:https?://[^/\s]*)?([/*]\S*)(?: HTTP/[\d.]+)?|${TEXT})" (\d{1,3})`;
/** Istio puts more fields before the sizes. */
const ENVOY_DEFAULT = new RegExp(
  String.raw`${PREFIX}\[([\d-]+T[\d:.]+Z)\] ${REQUEST} .{0,1000}? \d+ \d+ [\d-]+ [\d-]+ "([^"]*)"`,
);
/** The common format lacks the quoted fields. nginx's packages add a third, X-Forwarded-For. */
const COMBINED = new RegExp(
  String.raw`${PREFIX} \[([^\] ]+(?: [+-]\d{4})?)\] ${REQUEST} \S+(?: "${TEXT}" "${TEXT}"(?: "(${TEXT})")?)?`,
);
const COMBINED_TIME = /^(\d\d)\/([a-z]{3})\/(\d{4}):([\d:.]+ [+-]\d{4})$/i;
const WITH_ZONE = /^\d{4}-.*(Z|[+-]\d\d:?\d\d)$/;

export function readEntry(line: string): Entry | undefined {
  const json = line.endsWith("}") ? parseJson(line.slice(line.indexOf("{"))) : undefined;
  const entry = fromJson(json) ?? fromEnvoyDefault(line) ?? fromCombined(line);
  return Number.isFinite(entry?.time) ? entry : undefined;
}

function fromJson(json: unknown): Entry | undefined {
  if (!isMapping(json) || json.method === undefined || json.path === undefined) return undefined;
  const path = stringField(json, "path");
  return {
    time: instantOf(stringField(json, "time") ?? ""),
    method: (path && stringField(json, "method")) ?? "",
    path: path ?? "",
    status: Number(json.status),
    format: "envoy_json",
    peer: canonicalAddress(stringField(json, "peer") ?? ""),
    forwardedFor: stringField(json, "forwarded_for") ?? "",
    logged: json.limiter,
  };
}

function fromEnvoyDefault(line: string): Entry | undefined {
  const [, , time, method = "", path = "", status, chain = ""] = ENVOY_DEFAULT.exec(line) ?? [];
  if (time === undefined) return undefined;
  // Istio also logs the peer, third from the end.
  const forwardedFor = chain === "-" ? (line.slice(line.lastIndexOf('"')).split(" ").at(-3) ?? "") : chain;
  return {
    time: instantOf(time),
    method,
    path,
    status: Number(status),
    format: "envoy_default",
    peer: lastIn(forwardedFor),
    forwardedFor,
    logged: undefined,
  };
}

function fromCombined(line: string): Entry | undefined {
  const [, start = "", time, method = "", path = "", status, chain = "-"] = COMBINED.exec(line) ?? [];
  // The client stands before the field for identd, which nobody fills.
  const end = start.indexOf(" - ");
  if (time === undefined || end === -1) return undefined;
  const client = start.slice(0, end).replaceAll(", ", ",").split(" ").at(-1) ?? "";
  const forwardedFor = chain === "-" ? client : `${chain},${client}`;
  // grep puts a file's name before it.
  const peer = lastIn(client) ?? canonicalAddress(client.slice(client.indexOf(":") + 1));
  return {
    time: instantOf(time),
    method,
    path,
    status: Number(status),
    format: "combined",
    peer,
    forwardedFor,
    logged: undefined,
  };
}

function lastIn(chain: string): string | undefined {
  return canonicalAddress(chain.slice(chain.lastIndexOf(",") + 1));
}

/** NaN for a time with no zone, which would be read in this machine's. */
function instantOf(text: string): number {
  if (WITH_ZONE.test(text)) return Date.parse(text);
  const [, day, month, year, rest] = COMBINED_TIME.exec(text) ?? [];
  return rest === undefined ? Number.NaN : Date.parse(`${day} ${month} ${year} ${rest}`);
}
