import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTPayload, jwtVerify } from "jose";
import type { Logger } from "pino";
import { parseJson } from "../../base/json.js";
import { repeat } from "../../base/loops.js";
import { Outage } from "../../base/outage.js";
import { MINUTE, SECOND } from "../../policy/periods.js";
import type { ObpClient } from "../obp-client.js";

/** A key that has been withdrawn is believed for no longer than this. */
const REFRESH_MS = 5 * MINUTE.ms;
/** However many tokens name a key that we lack, the provider is asked no more often. */
const PAUSE_MS = 2 * SECOND.ms;
const REQUEST = { method: "GET", headers: [], timeoutMs: 10 * SECOND.ms, maxBytes: 1024 * 1024 };

/** An identity provider's public keys. They are fetched in the background, and the last ones stay while it is down. */
export class KeySet {
  private keys = createLocalJWKSet({ keys: [] });
  private dueAt = 0;

  constructor(
    readonly url: string,
    obp: ObpClient,
    log: Logger,
    stop: AbortSignal,
  ) {
    const outage = new Outage(`The key set at ${new URL(url).host}`, log);
    const refresh = async (): Promise<void> => {
      if (Date.now() < this.dueAt) return;
      const { status, body } = await obp.sendElsewhere(url, REQUEST);
      if (status !== 200) throw new Error(`it answered ${status}`);
      this.keys = createLocalJWKSet(parseJson(body.toString()) as JSONWebKeySet);
      this.dueAt = Date.now() + REFRESH_MS;
      outage.ended();
    };
    void repeat(PAUSE_MS, stop, refresh, (error) => outage.began(error));
  }

  /** The claims of a token that one of the keys signed, and that has not expired. */
  async verify(token: string): Promise<JWTPayload | Error> {
    return jwtVerify(token, this.keys, { requiredClaims: ["exp"] }).then(
      ({ payload }) => payload,
      (error: Error) => error,
    );
  }

  /** For a token that no set could verify: this one may have a new key. */
  refreshIfDueTo(failure: Error): void {
    if (failure instanceof errors.JWKSNoMatchingKey) this.dueAt = 0;
  }
}
