import type { Logger } from "pino";
import { Outage } from "../base/outage.js";
import { syncCredentialOf } from "../config/requirements.js";
import type { Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import type { FailOpenStores } from "../policy/fail-open-stores.js";
import type { Metrics } from "../telemetry/metrics.js";
import { ObpGeneration } from "./generations.js";
import type { ConsumerNames } from "./identities/consumer-names.js";
import { IdentityEndpoint } from "./identities/identity-endpoint.js";
import { KeySet } from "./identities/key-set.js";
import { KnownIdentities } from "./identities/known-identities.js";
import { OAuth2Clients } from "./identities/oauth2-clients.js";
import { SharedCache } from "./identities/shared-cache.js";
import { ObpClient } from "./obp-client.js";
import { SyncSession } from "./sync-session.js";

export interface ObpConnection {
  readonly obp: ObpClient;
  readonly generation: ObpGeneration;
  /** Absent when there is no sync credential. */
  readonly session: SyncSession | undefined;
  readonly identityEndpoint: IdentityEndpoint;
  readonly identities: KnownIdentities;
}

interface Parts {
  readonly stores: FailOpenStores;
  readonly names: ConsumerNames;
  readonly metrics: Metrics;
  readonly log: Logger;
}

/** A replica's clients for OBP and its identity providers. They run until `stop`. */
export function connectToObp(
  settings: Settings,
  { stores, names, metrics, log }: Parts,
  stop: AbortSignal,
): ObpConnection {
  const obp = new ObpClient(settings["obp.url"] ?? "", obpAuthorities(settings), settings.apiPathZero);
  const generation = new ObpGeneration(obp, log);
  const credential = syncCredentialOf(settings);
  const session = credential && new SyncSession(credential, obp, Date.now);
  const outage = new Outage("OBP's identity endpoint", log);
  const identityEndpoint = new IdentityEndpoint(
    obp,
    generation,
    session,
    outage,
    names,
    (result) => metrics.lookUps[result]++,
  );
  const oauth2 = new OAuth2Clients(settings["oauth2.jwk_set.url"].map((url) => new KeySet(url, obp, log, stop)));
  const identities = new KnownIdentities(identityEndpoint, new SharedCache(stores), oauth2, Date.now);
  return { obp, generation, session, identityEndpoint, identities };
}
