// What the sample OBP knows: its Consumers, users, tokens and limit records.
import { createHmac, type KeyObject, randomBytes, randomUUID, verify } from "node:crypto";
import { obpDate, parseJson } from "../../base/json.js";
import type { Generation } from "../../obp/generations.js";
import { DAY, type Limits, PERIODS, type PeriodName, UNLIMITED } from "../../policy/periods.js";

export interface Consumer {
  readonly id: string;
  readonly name: string;
  readonly key: string;
  readonly secret: string;
  /** As the header that carries it reads. */
  readonly certificates: string[];
  /** The Roles that the application holds when it acts alone. */
  readonly scopes: string[];
  /** An old database has Consumers without one, which OBP's list leaves out. */
  createdAt: number | undefined;
  /** What OBP's own quota has counted. */
  readonly counters: Partial<Record<PeriodName, { calls: number; endsAt: number }>>;
}

export interface User {
  readonly id: string;
  readonly name: string;
  readonly password: string;
  readonly roles: string[];
}

export interface Caller {
  readonly consumer?: Consumer | undefined;
  readonly user?: User | undefined;
  /** Those of the Consumer's Scopes that stand in for the user's Roles. */
  readonly scopes?: readonly string[] | undefined;
}

/** As OBP's JSON has it: limits are strings. */
export type SampleRecord = Record<string, string | undefined> & { rate_limiting_id: string; consumer_id: string };

export class Directory {
  generation: Generation["name"] = "v7";
  /** As allow_entitlements_or_scopes: a Consumer's Scope is then enough for whoever calls through it. */
  allowEntitlementsOrScopes = false;
  readonly consumers = new Map<string, Consumer>();
  readonly users = new Map<string, User>();
  /** Direct Login and SIWE share these. */
  readonly tokens = new Map<string, Caller>();
  readonly consents = new Map<string, Caller>();
  readonly records = new Map<string, SampleRecord>();
  /** API Products' limits, by code. One that is billed by hand starts as requested. */
  readonly products = new Map<string, { limits: Partial<Limits>; billedByHand?: boolean }>();
  /** OBP's own copies, by address. It holds them and enforces nothing. */
  readonly penalties = new Map<string, Record<string, unknown>>();
  /** Which of OBP's own limiters its reports say are on. Only the quota does anything. */
  readonly limitersOn = { self_service: false, authentication: false, consumer: false };
  /** As rate_limiting.exclude_endpoints. The sample knows the names of the identity endpoints alone. */
  readonly excludedFunctions = new Set<string>();
  /** The client addresses that may send DAuth and Gateway Login tokens. */
  readonly gatewayHosts = new Set<string>();
  /** The RS256 keys of identity providers, as from oauth2.jwk_set.url. */
  readonly providerKeys: KeyObject[] = [];
  private readonly signingKey = randomBytes(32);

  addConsumer(id: string, name = id): Consumer {
    const credentials = { key: `${id}-key`, secret: randomUUID(), certificates: [] };
    const consumer = { id, name, ...credentials, scopes: [], createdAt: Date.now(), counters: {} };
    this.consumers.set(id, consumer);
    return consumer;
  }

  addUser(name: string, roles: string[] = [], password: string = randomUUID()): User {
    const user = { id: randomUUID(), name, password, roles };
    this.users.set(name, user);
    return user;
  }

  addToken(caller: Caller, token: string = this.sign({ jti: randomUUID() })): string {
    this.tokens.set(token, caller);
    return token;
  }

  addRecord(consumerId: string, limits: Partial<Limits>, id: string = randomUUID()): SampleRecord {
    const record = {
      rate_limiting_id: id,
      consumer_id: consumerId,
      from_date: obpDate(Date.now() - DAY.ms),
      to_date: "2100-01-01T00:00:00Z",
      ...Object.fromEntries(PERIODS.map(({ name }) => [`per_${name}_call_limit`, `${limits[name] ?? UNLIMITED}`])),
      created_at: obpDate(Date.now()),
      updated_at: obpDate(Date.now()),
    };
    this.records.set(record.rate_limiting_id, record);
    return record;
  }

  consumerWhere(matches: (consumer: Consumer) => boolean): Consumer | undefined {
    for (const consumer of this.consumers.values()) if (matches(consumer)) return consumer;
    return undefined;
  }

  /** One key stands in for those of the identity provider, the gateway and DAuth. */
  sign(claims: object): string {
    const signed = [{ alg: "HS256" }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    return `${signed}.${this.signatureOf(signed)}`;
  }

  verify(jwt: string): Record<string, unknown> | undefined {
    const [header, claims = "", signature = ""] = jwt.split(".");
    const signed = `${header}.${claims}`;
    const signedWith = (key: KeyObject): boolean =>
      verify("sha256", Buffer.from(signed), key, Buffer.from(signature, "base64url"));
    if (signature !== this.signatureOf(signed) && !this.providerKeys.some(signedWith)) return undefined;
    return parseJson(Buffer.from(claims, "base64url").toString()) as Record<string, unknown>;
  }

  private signatureOf(signed: string): string {
    return createHmac("sha256", this.signingKey).update(signed).digest("base64url");
  }
}
