import { decodeJwt, type JWTPayload } from "jose";

/** More than any credential header holds. */
const MAX_TOKENS = 2;
const MAX_WORDS = 16;

/** The claims of each JWT in a header's value. Unverified: never trust them to name a caller. */
export function claimsIn(value: string): JWTPayload[] {
  const tokens = value.split(/[^\w.-]+/, MAX_WORDS).filter((word) => word.split(".", 4).length === 3);
  return tokens.slice(0, MAX_TOKENS).flatMap((token) => {
    try {
      return [decodeJwt(token)];
    } catch {
      return [];
    }
  });
}
