import { hash } from "node:crypto";
import type { Credential } from "../../policy/identity.js";
import type { KeySet } from "./key-set.js";

const BEARER = /^Bearer ([\w-]+\.[\w-]+\.[\w-]+)$/;

/** OBP maps a token to its Consumer by `iss` and `azp`, so one answer serves for all of a client's tokens. */
export class OAuth2Clients {
  constructor(private readonly keySets: readonly KeySet[]) {}

  /** What to remember answers by, for a lone Bearer token that verifies. It is never sent to OBP. */
  async clientOf({ headers }: Credential): Promise<Credential | undefined> {
    const [name, value = "", ...others] = headers;
    const token = name === "Authorization" && others.length === 0 ? BEARER.exec(value)?.[1] : undefined;
    if (token === undefined) return undefined;
    const failures = new Map<KeySet, Error>();
    for (const keySet of this.keySets) {
      const claims = await keySet.verify(token);
      if (claims instanceof Error) {
        failures.set(keySet, claims);
        continue;
      }
      if (typeof claims.iss !== "string" || typeof claims.azp !== "string" || claims.azp === "") return undefined;
      // With the URL, so that one provider cannot speak for another's clients.
      const key = hash("sha256", JSON.stringify([keySet.url, claims.iss, claims.azp]), "base64url");
      return { key, headers: [], fromGateway: false, fallback: undefined };
    }
    for (const [keySet, failure] of failures) keySet.refreshIfDueTo(failure);
    return undefined;
  }
}
