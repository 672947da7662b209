// Which account an attempt is for, read as OBP reads it.
import { hash } from "node:crypto";
import { parseJson, stringField } from "../base/json.js";
import type { Login } from "../policy/call.js";
import type { CredentialHeaders } from "./credentials.js";
import { claimsIn } from "./jwt-claims.js";
import { percentDecode } from "./routes/spellings.js";

/** Shared by every attempt that we cannot read, since padding one must not get it past its account's limit. */
const UNREADABLE = "unreadable";
// Each is well above real use, and keeps the reading cheap.
const MAX_BODY_BYTES = 4096;
const MAX_HEADER_LENGTH = 4096;
const MAX_PARAMETERS = 16;
const MAX_SIWE_LINES = 64;

export function loginAccount(
  login: Login,
  headers: CredentialHeaders,
  body: Uint8Array | undefined,
): string | undefined {
  if (login === "direct_login") return directLoginAccount(headers);
  if (body === undefined) return undefined;
  if (body.length > MAX_BODY_BYTES) return UNREADABLE;
  const json = parseJson(new TextDecoder().decode(body));
  if (login === "siwe") return siweAccount(stringField(json, "message") ?? "") ?? UNREADABLE;
  const provider = percentDecode((stringField(json, "provider") ?? "").replaceAll("+", " "));
  return account(`provider ${provider}`, stringField(json, "username")) ?? UNREADABLE;
}

/** The claims are unverified, which does no harm: only tokens that fail are counted. */
export function gatewayAccount(headers: CredentialHeaders): string | undefined {
  const authorization = headers.get("authorization");
  const isGatewayLogin = authorization?.includes("GatewayLogin");
  const header = (isGatewayLogin ? authorization : headers.get("dauth")) ?? "";
  if (header.length > MAX_HEADER_LENGTH) return UNREADABLE;
  const [claims] = claimsIn(header);
  if (isGatewayLogin) return account("gateway", stringField(claims, "login_user_name"));
  return account(`dauth ${stringField(claims, "network_name")}`, stringField(claims, "smart_contract_address"));
}

function directLoginAccount(headers: CredentialHeaders): string | undefined {
  const authorization = headers.get("authorization");
  const header = headers.get("directlogin") ?? (authorization?.includes("DirectLogin") ? authorization : "");
  // Quotes do not protect commas, and the last value that is not empty wins.
  const pieces = header.replace(/^DirectLogin/, "").split(",", MAX_PARAMETERS + 1);
  if (header.length > MAX_HEADER_LENGTH || pieces.length > MAX_PARAMETERS) return UNREADABLE;
  const username = pieces
    .map((piece) => /^username=(.*)$/s.exec(trimAsObp(piece))?.[1]?.replace(/^"/, "").replace(/"$/, ""))
    .findLast((name) => name);
  return account("direct_login", username);
}

function siweAccount(message: string): string | undefined {
  const lines = message.split("\n", MAX_SIWE_LINES + 1).map(trimAsObp);
  if (lines.length > MAX_SIWE_LINES) return undefined;
  const chain = lines.find((line) => line.startsWith("Chain ID: "))?.slice("Chain ID: ".length);
  return account(
    `siwe ${Number(chain)}`,
    lines.find((line) => /^0x[0-9a-f]{40}$/i.test(line)),
  );
}

/** Case and outer spaces are folded, as some databases do. Hashed, as people type passwords into name fields. */
function account(provider: string, username: string | undefined): string | undefined {
  if (username === undefined) return undefined;
  return hash("sha256", JSON.stringify([provider, username.trim()]).toLowerCase(), "base64url").slice(0, 22);
}

const SPACE = 0x20;

/** Java's trim. JavaScript's also strips no-break spaces, and so would read a parameter that OBP does not. */
export function trimAsObp(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && text.charCodeAt(start) <= SPACE) start++;
  while (end > start && text.charCodeAt(end - 1) <= SPACE) end--;
  return text.slice(start, end);
}
