// Which account an attempt is for, read as OBP reads it.
import { hash } from "node:crypto";
import { parseJson, stringField } from "../base/json.js";
import type { Login } from "../policy/call.js";
import type { CredentialHeaders } from "./credentials.js";
import { claimsIn } from "./jwt-claims.js";
import { percentDecode } from "./routes/spellings.js";

/** Shared by every body that we cannot read, since padding one must not get an attempt past its account's limit. */
const UNREADABLE = "unreadable";

export function loginAccount(
  login: Login,
  headers: CredentialHeaders,
  body: Uint8Array | undefined,
): string | undefined {
  if (login === "direct_login") return account("direct_login", directLoginUsername(headers));
  if (body === undefined) return undefined;
  const json = parseJson(new TextDecoder().decode(body));
  if (login === "siwe") return siweAccount(stringField(json, "message") ?? "") ?? UNREADABLE;
  const provider = percentDecode((stringField(json, "provider") ?? "").replaceAll("+", " "));
  return account(`provider ${provider}`, stringField(json, "username")) ?? UNREADABLE;
}

/** The claims are unverified, which does no harm: only tokens that fail are counted. */
export function gatewayAccount(headers: CredentialHeaders): string | undefined {
  const authorization = headers.get("authorization");
  if (authorization?.includes("GatewayLogin")) {
    return account("gateway", stringField(claimsIn(authorization)[0], "login_user_name"));
  }
  const [claims] = claimsIn(headers.get("dauth") ?? "");
  return account(`dauth ${stringField(claims, "network_name")}`, stringField(claims, "smart_contract_address"));
}

function directLoginUsername(headers: CredentialHeaders): string | undefined {
  const authorization = headers.get("authorization");
  const header = headers.get("directlogin") ?? (authorization?.includes("DirectLogin") ? authorization : "");
  // Quotes do not protect commas, and the last value that is not empty wins.
  return header
    .replace(/^DirectLogin/, "")
    .split(",")
    .map((piece) => /^username=(.*)$/s.exec(trimAsObp(piece))?.[1]?.replace(/^"/, "").replace(/"$/, ""))
    .findLast((username) => username);
}

function siweAccount(message: string): string | undefined {
  const lines = message.split("\n").map(trimAsObp);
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
