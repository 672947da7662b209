// Lines whose fields have names: the keys of a JSON log, or the variables of an nginx format.
import { canonicalAddress } from "../base/address.js";
import { isMapping, type Mapping, stringField } from "../base/json.js";
import { FORWARDED_FOR } from "../request/address-headers.js";
import type { Addresses, Entry, Format } from "./log-entry.js";
import { instantOf, lastIn, REQUEST_LINE, withPeer } from "./log-entry.js";

/** As the shipped config, Istio, Envoy Gateway and nginx call them. The first that a line has is taken. */
export const NAMES = {
  time: ["start_time", "msec", "time", "time_iso8601", "time_local", "timestamp", "@timestamp"],
  method: ["method", "request_method"],
  path: ["path", "x-envoy-origin-path", "request_uri", "uri"],
  status: ["status", "response_code"],
} as const;

const REQUEST = new RegExp(`^${REQUEST_LINE}$`);

export class NamedFields {
  /** The names under which `trust.proxy.header` may be logged. */
  readonly headerNames: readonly string[];

  /** `header` is in lower case. */
  constructor(private readonly header: string) {
    const variable = header.replaceAll("-", "_");
    this.headerNames = [...(header === FORWARDED_FOR ? ["forwarded_for"] : []), variable, header, `http_${variable}`];
  }

  fromJson(json: unknown): Entry | undefined {
    if (!isMapping(json) || (!(hasAny(json, NAMES.method) && hasAny(json, NAMES.path)) && !hasRequestLine(json)))
      return undefined;
    return this.entryOf(json, "peer" in json ? "envoy_json" : "gateway_json");
  }

  entryOf(fields: Mapping, format: Format): Entry {
    const request = stringField(fields, "request");
    const [, method = textOf(fields, NAMES.method), path = textOf(fields, NAMES.path)] =
      (request && REQUEST.exec(request)) || [];
    const { peer, header } = this.addressesIn(fields);
    return {
      time: instantOf(textOf(fields, NAMES.time) ?? ""),
      method: (path && method) ?? "",
      path: path ?? "",
      status: Number(textOf(fields, NAMES.status)),
      format,
      peer,
      header,
      logged: fields.limiter,
    };
  }

  private addressesIn(fields: Mapping): Addresses {
    const logged = textOf(fields, this.headerNames);
    const received = textOf(fields, ["remote_addr", "realip_remote_addr"]);
    const appended = textOf(fields, ["proxy_add_x_forwarded_for"]);
    const peer = received === undefined ? envoysPeer(fields, appended) : canonicalAddress(received);
    if (this.header !== FORWARDED_FOR) {
      return { peer, header: logged ?? (hasAny(fields, this.headerNames) ? "" : undefined) };
    }
    return { peer, header: appended ?? withPeer(logged, received) };
  }
}

function envoysPeer(fields: Mapping, appended: string | undefined): string | undefined {
  const direct = textOf(fields, ["peer", "downstream_direct_remote_address"]);
  if (direct !== undefined) return canonicalAddress(direct);
  const chain = appended ?? textOf(fields, ["x_forwarded_for", FORWARDED_FOR, "forwarded_for"]) ?? "";
  const remote = canonicalAddress(textOf(fields, ["downstream_remote_address"]) ?? "");
  // A gateway that trusts proxies logs as the remote address the one that it picked from the chain.
  return remote === undefined || chain.includes(remote) ? lastIn(chain) : remote;
}

function hasAny(fields: Mapping, names: readonly string[]): boolean {
  return names.some((name) => Object.hasOwn(fields, name));
}

function hasRequestLine(fields: Mapping): boolean {
  return typeof fields.request === "string" && hasAny(fields, NAMES.status);
}

/** An empty field is logged as null, as a dash or as nothing. */
function textOf(fields: Mapping, names: readonly string[]): string | undefined {
  for (const name of names) {
    const value = fields[name];
    if (typeof value === "number") return `${value}`;
    if (typeof value === "string" && value !== "-" && value !== "") return value;
  }
  return undefined;
}
