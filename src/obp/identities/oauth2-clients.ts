import { hash } from "node:crypto";
import { WorkAllowance } from "../../base/work-allowance.js";
import type { Credential } from "../../policy/identity.js";
import type { KeySet } from "./key-set.js";

const BEARER = /^Bearer ([\w-]+\.[\w-]+\.[\w-]+)$/;
/** Past this, an address's tokens are looked up unverified, which its wasted look-ups then bound. */
const BAD_TOKENS_PER_MINUTE = 600;

/** OBP maps a token to its Consumer by `iss` and `azp`, so one answer serves for all of a client's tokens. */
export class OAuth2Clients {
  private readonly badTokens = new WorkAllowance(BAD_TOKENS_PER_MINUTE);

  constructor(private readonly keySets: readonly KeySet[]) {}

  /** What to remember answers by, for a lone Bearer token that verifies. It is never sent to OBP. */
  async clientOf({ headers }: Credential, sender: string): Promise<Credential | undefined> {
    if (this.keySets.length === 0 || this.badTokens.isSpent(sender)) return undefined;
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
    this.badTokens.spend(sender);
    for (const [keySet, failure] of failures) keySet.refreshIfDueTo(failure);
    return undefined;
  }
}
