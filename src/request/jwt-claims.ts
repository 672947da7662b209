import { decodeJwt, type JWTPayload } from "jose";

/** More than any credential header holds. */
const MAX_TOKENS = 4;

/** The claims of each JWT in a header's value. Unverified: never trust them to name a caller. */
export function claimsIn(value: string): JWTPayload[] {
  const tokens = value.split(/[^\w.-]+/).filter((word) => word.split(".").length === 3);
  return tokens.slice(0, MAX_TOKENS).flatMap((token) => {
    try {
      return [decodeJwt(token)];
    } catch {
      return [];
    }
  });
}
