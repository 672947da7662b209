// The formats of access log that are recognised without being named.
import { stripVTControlCharacters } from "node:util";
import { canonicalAddress } from "../base/address.js";
import { parseJson } from "../base/json.js";
import { addressBeforePort, FORWARDED_FOR } from "../request/address-headers.js";
import type { Addresses, Entry, LineReader } from "./log-entry.js";
import { instantOf, lastIn, PREFIX, REQUEST_LINE, TEXT, withPeer } from "./log-entry.js";
import { NamedFields } from "./named-fields.js";
import { nginxFormatReader } from "./nginx-format.js";

const REQUEST = `"(?:${REQUEST_LINE}|${TEXT})"`;
const ISO_TIME = String.raw`([\d-]+T[\d:.]+Z)`;
/** Istio puts more fields before the sizes. */
const ENVOY_DEFAULT = new RegExp(
  String.raw`^${PREFIX}\[${ISO_TIME}\] ${REQUEST} (\d{1,3}) .{0,1000}? \d+ \d+ [\d-]+ [\d-]+ "([^"]*)"`,
);
/** The common format lacks the quoted fields. nginx's packages add a third. */
const COMBINED = new RegExp(
  String.raw`^(${PREFIX}) \[([^\] ]+(?: [+-]\d{4})?)\] ${REQUEST} (\d{1,3}) \S+(?: "${TEXT}" "${TEXT}"(?: "(${TEXT})")?)?`,
);
/** The Classic balancer's lines lack the first field, and the last time, which is when the request began. */
const AWS_ALB = new RegExp(
  String.raw`^(?:\S+ )?${ISO_TIME} \S+ (\S+:\d+) \S+ (?:[\d.-]+ ){3}([\d-]+) [\d-]+ \d+ \d+ ${REQUEST}` +
    String.raw`(?: "${TEXT}" \S+ \S+ \S+ "[^"]*" "[^"]*" "[^"]*" \S+ ${ISO_TIME})?`,
);
const WITH_PORT = /(\]|\.\d{1,3}):\d{1,5}$/;
const HOST_NAME = /^(_|localhost|[\w-]+(\.[\w-]+)*\.[a-z][\w-]*)$/i;

/** `header` is `trust.proxy.header` in lower case. With no `nginxFormat`, each line is recognised by itself. */
export function lineReader(header: string, nginxFormat?: string): LineReader {
  const read = nginxFormat === undefined ? recognising(header) : nginxFormatReader(nginxFormat, header);
  return (line) => {
    // Docker Compose and nginx-proxy colour their prefixes.
    const entry = read(line.includes("\u001b") ? stripVTControlCharacters(line) : line);
    return Number.isFinite(entry?.time) ? entry : undefined;
  };
}

function recognising(header: string): LineReader {
  const fields = new NamedFields(header);
  return (line) => {
    const json = line.endsWith("}") ? fields.fromJson(parseJson(line.slice(line.indexOf("{")))) : undefined;
    if (json !== undefined) return json;
    const entry = fromAlb(line) ?? fromEnvoyDefault(line) ?? fromCombined(line);
    // These three log no other header.
    return entry === undefined || header === FORWARDED_FOR ? entry : { ...entry, header: undefined };
  };
}

function fromEnvoyDefault(line: string): Entry | undefined {
  if (!line.includes("Z] ")) return undefined;
  const [, time, method = "", path = "", status, chain = ""] = ENVOY_DEFAULT.exec(line) ?? [];
  if (time === undefined) return undefined;
  // Istio also logs the peer, third from the end.
  const header = chain === "-" ? (line.slice(line.lastIndexOf('"')).split(" ").at(-3) ?? "") : chain;
  const peer = lastIn(header);
  return { time: instantOf(time), method, path, status: Number(status), format: "envoy_default", peer, header };
}

function fromAlb(line: string): Entry | undefined {
  const [, ended, client = "", status, method = "", path = "", began = ended] = AWS_ALB.exec(line) ?? [];
  if (began === undefined) return undefined;
  const peer = addressBeforePort(client);
  return { time: instantOf(began), method, path, status: Number(status), format: "aws_alb", peer, header: peer ?? "" };
}

function fromCombined(line: string): Entry | undefined {
  const [, start = "", time, method = "", path = "", status, last = "-"] = COMBINED.exec(line) ?? [];
  // The client stands before the field for identd, which nobody fills.
  const end = start.search(/ - (?!- \S)/);
  if (time === undefined || end === -1) return undefined;
  const addresses = combinedAddresses(start.slice(0, end), last);
  return { time: instantOf(time), method, path, status: Number(status), format: "combined", ...addresses };
}

/** `last` is the field after the user agent. */
function combinedAddresses(start: string, last: string): Addresses {
  const words = start.replaceAll(", ", ",").split(" ");
  // An empty chain after the peer.
  if (words.at(-1) === "-") words.pop();
  const client = words.at(-1) ?? "";
  const before = words.at(-2) ?? "";
  // A chain and its peer are logged in either order, and a virtual host's name can be an address too.
  if (isBareAddress(before.slice(before.lastIndexOf(",") + 1))) {
    return { peer: undefined, header: undefined, ambiguous: true };
  }
  // grep puts a file's name before it.
  const peer = lastIn(client) ?? canonicalAddress(client.slice(client.indexOf(":") + 1));
  const chain = client.includes(",") ? client : peer;
  // nginx's packages put X-Forwarded-For last. nginx-proxy puts the host first, and last its upstream, with a port.
  if (!WITH_PORT.test(last)) return { peer, header: withPeer(last, chain) };
  return { peer, header: HOST_NAME.test(before) ? chain : undefined };
}

function isBareAddress(text: string): boolean {
  return canonicalAddress(text) !== undefined && !WITH_PORT.test(text);
}
