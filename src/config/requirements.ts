// What must be set before the limiter runs, because any guess would be wrong in silence.
import { isAppendedTo } from "../request/address-headers.js";
import type { SettingName, Settings } from "./schema.js";
import { isLoopback } from "./values.js";

export type SyncCredential =
  | {
      readonly kind: "direct_login";
      readonly username: string;
      readonly password: string;
      readonly consumerKey: string;
    }
  | { readonly kind: "oauth2"; readonly tokenUrl: string; readonly clientId: string; readonly clientSecret: string };

const DIRECT_LOGIN: readonly SettingName[] = ["obp.sync.username", "obp.sync.password", "obp.sync.consumer_key"];
const OAUTH2: readonly SettingName[] = ["obp.sync.token_url", "obp.sync.client_id", "obp.sync.client_secret"];

export function missingForServe(settings: Settings, stores: "shared" | "embedded"): string[] {
  const missing = [...faultsInSyncCredential(settings), ...faultsInOperatorAccess(settings)];
  if (settings["obp.url"] === undefined) missing.push("obp.url is required: the limiter asks OBP who is calling");
  for (const name of ["redis.url", "mongodb.url"] as const) {
    if (stores === "shared" && settings[name] === undefined) {
      missing.push(`${name} is required, since replicas must share their state; for a single replica, pass --embedded`);
    }
  }
  if (settings["trust.proxy.enabled"] === undefined) {
    missing.push(
      "trust.proxy.enabled is required: true if a load balancer stands before Envoy, false if clients reach it directly",
    );
  }
  if (settings["obp.sync.enabled"] && [...DIRECT_LOGIN, ...OAUTH2].every((name) => settings[name] === undefined)) {
    missing.push(
      `obp.sync needs a credential, or OBP's records would go unenforced: set ${DIRECT_LOGIN.join(", ")}; ` +
        `or ${OAUTH2.join(", ")}; or obp.sync.enabled: false`,
    );
  }
  return missing;
}

/** Whether any client could name its own address, in a header that most balancers pass on untouched. */
export function unguardedAddressHeader(settings: Settings): boolean {
  const { "trust.proxy.enabled": enabled, "trust.proxy.header": header, "trust.proxy.peers": peers } = settings;
  return enabled === true && !isAppendedTo(header) && peers.length === 0;
}

export function faultsInOperatorAccess({ "operator.listen": listen, "operator.tokens": tokens }: Settings): string[] {
  const exposed = "host" in listen && !isLoopback(listen.host);
  return exposed && tokens.length === 0 ? ["operator.tokens is required, since operator.listen is not loopback"] : [];
}

export function faultsInSyncCredential(settings: Settings): string[] {
  if (!settings["obp.sync.enabled"]) return [];
  const begun = [DIRECT_LOGIN, OAUTH2].filter((names) => names.some((name) => settings[name] !== undefined));
  if (begun.length > 1) return ["obp.sync takes one credential, Direct Login or OAuth2, not both"];
  const absent = begun.flat().filter((name) => settings[name] === undefined);
  return absent.map((name) => `${name} is required to complete the sync credential`);
}

/** Undefined when there is to be no mirror. */
export function syncCredentialOf(settings: Settings): SyncCredential | undefined {
  if (!settings["obp.sync.enabled"]) return undefined;
  const {
    "obp.sync.username": username,
    "obp.sync.password": password,
    "obp.sync.consumer_key": consumerKey,
  } = settings;
  if (username && password && consumerKey) return { kind: "direct_login", username, password, consumerKey };
  const {
    "obp.sync.token_url": tokenUrl,
    "obp.sync.client_id": clientId,
    "obp.sync.client_secret": clientSecret,
  } = settings;
  return tokenUrl && clientId && clientSecret ? { kind: "oauth2", tokenUrl, clientId, clientSecret } : undefined;
}
