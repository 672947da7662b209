// How OBP picks one scheme for a request and checks it, oddities included. A failed scheme never falls back.

import { firstHeader } from "../../obp/obp-client.js";
import { trimAsObp } from "../../request/accounts.js";
import type { Caller, Consumer, Directory } from "./directory.js";
import { NOT_LOGGED_IN, ObpError, type SampleRequest } from "./exchange.js";

export class Authenticator {
  /** Earlier builds notice the consent, Consumer-Key and DAuth headers in one letter case only. */
  build: "newest" | "earlier" = "newest";

  constructor(private readonly directory: Directory) {}

  callerOf(request: SampleRequest): Caller {
    if (request.headers.some(([, value]) => value.trim() === "")) {
      throw new ObpError(400, "OBP-20252: Empty or null headers are not allowed.");
    }
    const consents = this.linesOf(request, "Consent-JWT", "Consent-Id", "Consent-ID");
    if (consents.length > 1) throw new ObpError(401, "OBP-20250: Request has ambiguous consent headers.");
    if (consents[0] !== undefined) return this.byConsent(request, ...consents[0]);

    const authorization = firstHeader(request, "Authorization");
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
    if (dauth !== undefined) return this.withUser(this.withKey(this.gatewayClaims(request, dauth[1]).consumer_key));
    const siwe = firstHeader(request, "SIWE");
    if (siwe !== undefined) return this.byToken(/(?:^|,)\s*token[^=,]*="?([^",]*)/.exec(siwe)?.[1]);
    if (authorization !== undefined) throw new ObpError(401, "OBP-20080: The Authorization header is not supported.");
    return { consumer: this.byCertificate(request) };
  }

  withKey(key: unknown): Consumer | undefined {
    return this.directory.consumerWhere((consumer) => consumer.key === key);
  }

  private linesOf(request: SampleRequest, ...names: string[]): SampleRequest["headers"] {
    const fold = (name: string): string => (this.build === "newest" ? name.toLowerCase() : name);
    return request.headers.filter(([name]) => names.map(fold).includes(fold(name)));
  }

  /** The Consumer comes from a second header, and must be the consent's holder. */
  private byConsent(request: SampleRequest, name: string, value: string): Caller {
    const isBerlinGroup =
      this.build === "newest"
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
    if (caller === undefined) throw new ObpError(401, NOT_LOGGED_IN);
    return caller;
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

  /** A user named after the application, as OBP makes for client credentials. */
  private withUser(consumer: Consumer | undefined): Caller {
    return {
      consumer,
      user: consumer && { id: consumer.id, name: consumer.key, password: "", roles: consumer.scopes },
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
