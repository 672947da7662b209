// How OBP picks one scheme for a request and checks it, oddities included. A failed scheme never falls back.

import { firstHeader } from "../../obp/obp-client.js";
import { trimAsObp } from "../../request/accounts.js";
import type { Caller, Consumer, Directory } from "./directory.js";
import { NOT_LOGGED_IN, ObpError, type SampleRequest } from "./exchange.js";

const UNEXPECTED = "OBP-50015: The server met an unexpected condition.";

export class Authenticator {
  /** Earlier builds, and all of v6, notice the consent, Consumer-Key and DAuth headers in one letter case only. */
  build: "newest" | "earlier" = "newest";

  constructor(private readonly directory: Directory) {}

  callerOf(request: SampleRequest): Caller {
    const caller = this.byScheme(request);
    return this.directory.allowEntitlementsOrScopes ? { ...caller, scopes: caller.consumer?.scopes } : caller;
  }

  withKey(key: unknown): Consumer | undefined {
    return this.directory.consumerWhere((consumer) => consumer.key === key);
  }

  private get isV6(): boolean {
    return this.directory.generation === "v6";
  }

  private get ignoresCase(): boolean {
    return this.build === "newest" && !this.isV6;
  }

  private byScheme(request: SampleRequest): Caller {
    if (request.headers.some(([, value]) => value.trim() === "")) {
      throw new ObpError(400, "OBP-20252: Empty or null headers are not allowed.");
    }
    const consents = this.linesOf(request, "Consent-JWT", "Consent-Id", "Consent-ID");
    if (consents.length > 1) throw new ObpError(401, "OBP-20250: Request has ambiguous consent headers.");
    if (consents[0] !== undefined) return this.byConsent(request, ...consents[0]);

    const authorization = firstHeader(request, "Authorization");
    if (this.isV6 && authorization?.includes("OAuth")) return this.byOAuth1(authorization);
    if (authorization?.includes("Bearer")) return this.byBearer(authorization.replaceAll("Bearer", "").trim());
    const directLogin = directLoginParameters(request);
    if (directLogin !== undefined) {
      return request.url.includes("/my/logins/direct") ? {} : this.byToken(directLogin.get("token")?.trim());
    }
    if (authorization?.includes("GatewayLogin")) {
      const token = parametersOf(authorization.replace("GatewayLogin", "").replace(/[\s"]/g, "")).get("token");
      const id = String(this.gatewayClaims(request, token).app_id);
      return this.withUser(this.directory.consumers.get(id) ?? this.directory.addConsumer(id));
    }
    const [dauth] = this.linesOf(request, "DAuth");
    if (dauth !== undefined) return this.byDAuth(request, dauth[1]);
    const siwe = firstHeader(request, "SIWE");
    if (siwe !== undefined) return this.byToken(/(?:^|,)\s*token[^=,]*="?([^",]*)/.exec(siwe)?.[1]);
    if (authorization !== undefined) throw new ObpError(401, "OBP-20080: The Authorization header is not supported.");
    return { consumer: this.byCertificate(request) };
  }

  private linesOf(request: SampleRequest, ...names: string[]): SampleRequest["headers"] {
    const fold = (name: string): string => (this.ignoresCase ? name.toLowerCase() : name);
    return request.headers.filter(([name]) => names.map(fold).includes(fold(name)));
  }

  /** The Consumer comes from a second header, and must be the consent's holder. */
  private byConsent(request: SampleRequest, name: string, value: string): Caller {
    const isBerlinGroup = this.ignoresCase
      ? /^consent-id$/i.test(name) && request.url.includes("berlin-group")
      : name === "Consent-ID";
    const [key] = isBerlinGroup ? [] : this.linesOf(request, "Consumer-Key");
    const consumer = this.byCertificate(request) ?? (key && this.withKey(key[1]));
    const consent = this.directory.consents.get(value);
    if (consumer === undefined || consent?.consumer !== consumer)
      throw new ObpError(401, "OBP-35001: Consent not found.");
    return consent;
  }

  private byBearer(token: string): Caller {
    const claims = this.directory.verify(token);
    if (claims === undefined || Number(claims.exp) * 1000 <= Date.now()) {
      throw new ObpError(401, "OBP-20214: The OAuth2 token was not recognised.");
    }
    return this.withUser(this.withKey(claims.azp));
  }

  private byToken(token: string | undefined): Caller {
    const caller = this.directory.tokens.get(token ?? "");
    if (caller !== undefined) return caller;
    if (this.isV6) throw new ObpError(400, `OBP-20003: This DirectLogin token is invalid or expired:${token}`);
    throw new ObpError(401, NOT_LOGGED_IN);
  }

  /** The sample checks no signature: the token must be one of the named Consumer's. */
  private byOAuth1(authorization: string): Caller {
    const parameters = parametersOf(authorization.replace("OAuth", ""));
    const token = parameters.get("oauth_token");
    if (token === undefined) throw new ObpError(500, UNEXPECTED);
    const caller = this.directory.tokens.get(token);
    if (caller !== undefined && caller.consumer?.key === parameters.get("oauth_consumer_key")) return caller;
    throw new ObpError(400, "OBP-50005: An unspecified or internal error occurred.");
  }

  /** v6 fails on a token that is no JWT, and serves one with an unknown key as a user of no Consumer. */
  private byDAuth(request: SampleRequest, token: string): Caller {
    if (this.isV6 && this.directory.gatewayHosts.has(request.clientAddress) && !token.includes("."))
      throw new ObpError(500, UNEXPECTED);
    const consumer = this.withKey(this.gatewayClaims(request, token).consumer_key);
    if (this.isV6 && consumer === undefined) return { user: { id: "dauth", name: "dauth", password: "", roles: [] } };
    return this.withUser(consumer);
  }

  private gatewayClaims(request: SampleRequest, token: string | undefined): Record<string, unknown> {
    if (!this.directory.gatewayHosts.has(request.clientAddress)) {
      throw new ObpError(401, "OBP-20031: This address may not send a gateway's tokens.");
    }
    const claims = this.directory.verify(token ?? "");
    if (claims === undefined) throw new ObpError(401, "OBP-20040: The JWT is not valid.");
    return claims;
  }

  /** With no proof that the caller holds the key. */
  private byCertificate(request: SampleRequest): Consumer | undefined {
    const sent = firstHeader(request, "TPP-Signature-Certificate") ?? firstHeader(request, "PSD2-CERT");
    return sent === undefined
      ? undefined
      : this.directory.consumerWhere(({ certificates }) => certificates.includes(sent));
  }

  /** A user named after the application, as OBP makes for client credentials. v7 judges it by its Scopes. */
  private withUser(consumer: Consumer | undefined): Caller {
    return {
      consumer,
      user: consumer && { id: consumer.id, name: consumer.key, password: "", roles: this.isV6 ? [] : consumer.scopes },
    };
  }
}

export function directLoginParameters(request: SampleRequest): Map<string, string> | undefined {
  const authorization = firstHeader(request, "Authorization");
  const header =
    firstHeader(request, "DirectLogin") ?? (authorization?.includes("DirectLogin") ? authorization : undefined);
  return header === undefined ? undefined : parametersOf(header.replace(/^DirectLogin/, ""));
}

/** Split at every comma, whatever the quotes. The last of a repeated name wins. */
function parametersOf(header: string): Map<string, string> {
  const parameters = new Map<string, string>();
  for (const piece of header.split(",")) {
    const [, name = "", value] = /^([^=]*)="?(.*?)"?$/.exec(trimAsObp(piece)) ?? [];
    if (value) parameters.set(trimAsObp(name), value);
  }
  return parameters;
}
