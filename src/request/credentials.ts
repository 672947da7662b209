import { hash } from "node:crypto";
import { stringField } from "../base/json.js";
import type { Client } from "../policy/call.js";
import type { Credential } from "../policy/identity.js";
import { type Certificates, SIGNING_HEADER, voidSignature } from "./certificates.js";
import type { HeaderEdits, HttpRequest } from "./http-request.js";
import { claimsIn } from "./jwt-claims.js";

/** Spelt as every build of OBP accepts them. */
const CREDENTIAL_HEADERS = [
  "Authorization",
  "DirectLogin",
  "DAuth",
  "SIWE",
  "Consent-JWT",
  "Consent-Id",
  "Consumer-Key",
  "PSD2-CERT",
  "TPP-Signature-Certificate",
].map((spelling) => ({ spelling, name: spelling.toLowerCase() }));

const TOKEN_HEADERS = ["directlogin", "dauth", "siwe"];
const OUTRANKED_BY_CONSENT = ["authorization", ...TOKEN_HEADERS];

/** Envoy shows a repeated header joined by commas and a bad byte as `!`, while OBP would get the originals. */
const MAY_DIFFER_AT_OBP = /[,!\u0080-\uffff]/;

/**
 * Well above real use. Near the most that OBP's server takes in headers, a credential could be padded until
 * its look-up fails and the shorter request is still served.
 */
export const MAX_CREDENTIAL_BYTES = 32 * 1024;

/** By lower-case name. */
export type CredentialHeaders = ReadonlyMap<string, string>;

export interface Presented {
  /** The credential headers that OBP will get. */
  readonly headers: CredentialHeaders;
  readonly credential: Credential | undefined;
  /** Header changes that make OBP judge the same credential as the look-up. */
  readonly edits: HeaderEdits | undefined;
}

const NOTHING: Presented = { headers: new Map(), credential: undefined, edits: undefined };

/** How clients write each header. One valid credential has only a few such spellings. */
const TOKEN = String.raw`[\w.-]+={0,2}`;
const USUAL_SPELLINGS = [
  // OBP takes the word out wherever it stands.
  `Authorization:Bearer (?!.*Bearer)${TOKEN}`,
  `(Authorization:DirectLogin |DirectLogin:|SIWE:)token=("${TOKEN}"|${TOKEN})`,
  `Consent-(JWT|Id):${TOKEN}(\nConsumer-Key:${TOKEN})?`,
].map((spelling) => new RegExp(`^${spelling}$`));

/** Whether there is anything in it that OBP could ignore, and that a caller could vary to cause look-up after look-up. */
export function isRespelt({ headers }: Credential): boolean {
  const lines = headers.flatMap((name, at) =>
    at % 2 === 0 && !/CERT/i.test(name) ? `${name}:${headers[at + 1]}` : [],
  );
  return lines.length > 0 && !USUAL_SPELLINGS.some((spelling) => spelling.test(lines.join("\n")));
}

/** The consent that OBP finds, whatever else its JWT holds. JWTs that cannot be read all give the same. */
export function consentIdOf({ headers: [name, value = ""] }: Credential): string | undefined {
  if (!name?.startsWith("Consent-")) return undefined;
  return value.includes(".") ? (stringField(claimsIn(value)[0], "jti") ?? "") : value;
}

export function hasOversizedCredential({ headers }: HttpRequest): boolean {
  let length = 0;
  for (const { name } of CREDENTIAL_HEADERS) length += headers[name]?.length ?? 0;
  // A character is three bytes at most, so an ordinary credential need not be measured.
  if (3 * length <= MAX_CREDENTIAL_BYTES) return false;
  return (
    CREDENTIAL_HEADERS.reduce((bytes, { name }) => bytes + Buffer.byteLength(headers[name] ?? ""), 0) >
    MAX_CREDENTIAL_BYTES
  );
}

/** Values are never parsed here: misreading one would let a suspended Consumer pass as anonymous. */
export function readCredential(
  request: HttpRequest,
  client: Client | undefined,
  certificates: Certificates,
  berlinGroupAlias: string | undefined,
): Presented {
  const headers = new Map<string, string>();
  for (const { name } of CREDENTIAL_HEADERS) {
    const value = request.headers[name];
    if (value !== undefined) headers.set(name, value);
  }
  if (headers.size === 0) return NOTHING;

  const address = client?.address;
  const berlinGroup = request.path.startsWith("/berlin-group/");
  // OBP serves the same endpoints under the alias, but checks no signature there.
  const underAlias = berlinGroupAlias !== undefined && request.path.startsWith(berlinGroupAlias);
  // Asking about a Berlin Group consent can spend its daily allowance, so only a certificate may name its holder.
  const byCertificateAlone = (berlinGroup || underAlias) && headers.has("consent-id") && !headers.has("consent-jwt");
  const remove = outranked(headers);
  if (byCertificateAlone && headers.has("consumer-key")) remove.push("consumer-key");
  const proof = certificates.examine(request, client?.group ?? "");
  // OBP checks this one itself: by the signature on a Berlin Group URL, and against the consent when there is one.
  const leftToObp = proof.unproven.includes(SIGNING_HEADER) && (berlinGroup || (hasConsent(headers) && !underAlias));
  for (const name of proof.unproven) if (!(leftToObp && name === SIGNING_HEADER)) remove.push(name);
  for (const name of remove) headers.delete(name);

  const set: [string, string][] = [];
  headers.forEach((value, name) => {
    if (MAY_DIFFER_AT_OBP.test(value)) set.push([name, value]);
  });
  const { signature } = request.headers;
  if (leftToObp && berlinGroup && signature !== undefined) set.push(["signature", voidSignature(signature)]);
  // A build of OBP that overlooks the consent would believe the certificate alone.
  const removeIfAnonymous = leftToObp && !berlinGroup ? SIGNING_HEADER : undefined;
  const edits = set.length + remove.length > 0 || removeIfAnonymous ? { set, remove, removeIfAnonymous } : undefined;

  const byCertificate = proof.proven.length === 0 ? undefined : credentialOf(only(headers, proof.proven), address);
  if (byCertificateAlone) return { headers, credential: byCertificate, edits };
  const asked = hasConsent(headers) || proof.unproven.length === 0 ? headers : without(headers, proof.unproven);
  const fallback = asked.size > proof.proven.length ? byCertificate : undefined;
  // An OBP that takes no gateway's tokens would answer for the certificate, and any TPP could pass for a gateway.
  const first = byCertificate !== undefined && isFromGateway(asked) ? without(asked, proof.proven) : asked;
  return { headers, credential: credentialOf(first, address, fallback), edits };
}

/**
 * Builds of OBP differ on which letter cases of the consent and DAuth headers they notice. Were a lesser credential
 * left beside one, the look-up could judge the first while OBP served the call on the second.
 */
function outranked(headers: CredentialHeaders): string[] {
  if (headers.size === 1) return [];
  const names = [
    ...(hasConsent(headers) ? OUTRANKED_BY_CONSENT : []),
    ...(headers.has("consent-jwt") ? ["consent-id"] : []),
    ...(headers.has("dauth") || headers.get("authorization")?.includes("GatewayLogin") ? ["siwe"] : []),
    // Only some builds put OAuth 1 first, and it cannot be looked up, so here it is the one that goes.
    ...(isOAuth1(headers) && !hasConsent(headers) && TOKEN_HEADERS.some((name) => headers.has(name))
      ? ["authorization"]
      : []),
  ];
  return names.filter((name) => headers.has(name));
}

function hasConsent(headers: CredentialHeaders): boolean {
  return headers.has("consent-jwt") || headers.has("consent-id");
}

/** OBP picks a scheme by a word anywhere in the header, so no other scheme's may be in it. */
function isOAuth1(headers: CredentialHeaders): boolean {
  const authorization = headers.get("authorization");
  return authorization?.startsWith("OAuth ") === true && !/Bearer|DirectLogin|GatewayLogin/.test(authorization);
}

/** Whether OBP would pick DAuth or Gateway Login, which rank below Bearer and Direct Login. */
function isFromGateway(headers: CredentialHeaders): boolean {
  const authorization = headers.get("authorization") ?? "";
  if (headers.has("directlogin") || /Bearer|DirectLogin/.test(authorization)) return false;
  return headers.has("dauth") || authorization.includes("GatewayLogin");
}

function credentialOf(
  asked: CredentialHeaders,
  address: string | undefined,
  fallback?: Credential,
): Credential | undefined {
  if (asked.size === 0) return undefined;
  const fromGateway = isFromGateway(asked);
  const headers: string[] = [];
  // OBP accepts a gateway's token only from certain addresses.
  let hashed = fromGateway ? `${address}` : "";
  for (const { spelling, name } of CREDENTIAL_HEADERS) {
    const value = asked.get(name);
    if (value === undefined) continue;
    headers.push(spelling, value);
    hashed += `\n${name}:${value.length}:${value}`;
  }
  return {
    key: hash("sha256", hashed, "base64url"),
    headers,
    fromGateway,
    isOAuth1: asked.size === 1 && isOAuth1(asked),
    fallback,
  };
}

function only(headers: CredentialHeaders, names: readonly string[]): CredentialHeaders {
  return new Map([...headers].filter(([name]) => names.includes(name)));
}

function without(headers: CredentialHeaders, names: readonly string[]): CredentialHeaders {
  return new Map([...headers].filter(([name]) => !names.includes(name)));
}
