import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { withDeadline } from "../../base/deadline.js";
import type { Credential, Identities, Identity, IdentityQuery } from "../../policy/identity.js";
import type { Refused } from "../../policy/verdict.js";
import { type CacheEntry, cacheEntry, prolong } from "./cache-entry.js";
import type { Answer, IdentityEndpoint } from "./identity-endpoint.js";
import type { OAuth2Clients } from "./oauth2-clients.js";
import type { SharedCache } from "./shared-cache.js";

const MAX_CONSUMER_ANSWERS = 250_000;
const MAX_FAILURES = 20_000;
const MAX_FAILURE_BYTES = 16_000_000;
const MAX_LOOK_UPS = 256;
const MAX_FLIGHTS = 4096;
/** How often to check on a look-up that another replica is making. */
const POLL_MS = 15;
const RENEWAL_WAIT_MS = 5000;

/** A look-up in progress. It is single-flight: calls that bring the same credential meanwhile share it. */
interface Flight {
  readonly credential: Credential;
  readonly query: IdentityQuery;
  /** When the last of those calls stops waiting. A look-up that has not begun by then is dropped. */
  wantedUntil: number;
  queued: boolean;
  /** Set once the credential has been verified as a token of this OAuth2 client. */
  client?: Credential | undefined;
}

/** Undefined: OBP gave no answer. */
type FlightResult = Identity | Refused | undefined;

/** Looks in this replica's memory, then in the fleet's, and only then asks OBP. */
export class KnownIdentities implements Identities {
  // Apart, so that a flood of junk cannot push out the Consumers.
  private readonly consumers = new LRUCache<string, CacheEntry>({ max: MAX_CONSUMER_ANSWERS });
  private readonly failures = new LRUCache<string, CacheEntry>({
    max: MAX_FAILURES,
    maxSize: MAX_FAILURE_BYTES,
    sizeCalculation: ({ answer }) => (answer.kind === "failed" ? answer.body.length : 0) + 1,
  });
  private readonly flights = new Map<string, { flight: Flight; result: Promise<FlightResult> }>();
  private readonly lookUps = pLimit(MAX_LOOK_UPS);

  constructor(
    private readonly endpoint: IdentityEndpoint,
    private readonly shared: SharedCache,
    private readonly oauth2: OAuth2Clients,
    private readonly now: () => number,
  ) {}

  known(credential: Credential, address: string | undefined): Identity | undefined {
    const entry = this.consumers.get(credential.key) ?? this.failures.get(credential.key);
    const now = this.now();
    if (entry === undefined || now >= entry.freshUntil) return undefined;
    if (now >= entry.renewAt && !this.flights.has(credential.key)) {
      const renewal = {
        address,
        waitMs: RENEWAL_WAIT_MS,
        veto: async () => undefined,
        lookedUp: async () => undefined,
      };
      void this.resolve(credential, renewal);
    }
    return entry.answer;
  }

  async find(credential: Credential, query: IdentityQuery): Promise<Identity | Refused> {
    return this.known(credential, query.address) ?? this.resolve(credential, query);
  }

  private async resolve(credential: Credential, query: IdentityQuery): Promise<Identity | Refused> {
    const deadline = this.now() + query.waitMs;
    const running = this.flights.get(credential.key) ?? this.begin(credential, query);
    if (running === undefined) return this.stale(credential) ?? { kind: "unknown", queued: true };
    const { flight } = running;
    flight.wantedUntil = Math.max(flight.wantedUntil, deadline);
    const result = await withDeadline(running.result, query.waitMs, () => undefined);
    // That veto was of another call's address.
    if (result?.kind === "refused" && flight.query.address !== query.address) {
      return this.resolve(credential, { ...query, waitMs: deadline - this.now() });
    }
    return result ?? this.stale(credential) ?? this.stale(flight.client) ?? { kind: "unknown", queued: flight.queued };
  }

  private begin(
    credential: Credential,
    query: IdentityQuery,
  ): { flight: Flight; result: Promise<FlightResult> } | undefined {
    if (this.flights.size >= MAX_FLIGHTS) return undefined;
    const flight: Flight = { credential, query, wantedUntil: 0, queued: false };
    const running = { flight, result: this.run(flight).finally(() => this.flights.delete(credential.key)) };
    this.flights.set(credential.key, running);
    return running;
  }

  private async run(flight: Flight): Promise<FlightResult> {
    flight.client = await this.oauth2.clientOf(flight.credential);
    const cached = (await this.cachedForClient(flight)) ?? (await this.cachedInFleet(flight.credential));
    if (cached !== undefined) return cached;
    flight.queued = this.lookUps.activeCount >= MAX_LOOK_UPS;
    return this.lookUps(() => this.ask(flight));
  }

  private async ask(flight: Flight): Promise<FlightResult> {
    const { credential, client, query } = flight;
    // A credential that has named a Consumer keeps working, whatever else its address has sent.
    const veto = this.consumers.has(credential.key) ? undefined : await query.veto();
    if (veto !== undefined) return this.stale(client) ?? veto;
    while (this.now() < flight.wantedUntil) {
      // The lock first: a replica stores its answer before it unlocks.
      const [locked, cached] = await Promise.all([this.shared.lock(credential), this.cachedInFleet(credential)]);
      if (locked) {
        const result = cached ?? (await this.lookUp(flight));
        void this.shared.unlock(credential);
        return result;
      }
      if (cached !== undefined) return cached;
      await sleep(POLL_MS);
    }
    return undefined;
  }

  private async lookUp({ credential, client, query }: Flight): Promise<FlightResult> {
    const answer = await this.endpoint.lookUp(credential.headers, query.address);
    if (answer === undefined) return undefined;
    await Promise.all([
      // Only a credential that has stayed in use is worth an hour of Redis's memory. A gateway mints one for each call.
      this.share(credential, answer, this.consumers.has(credential.key) ? "staleUntil" : "freshUntil"),
      // Never a failure: one bad token must not make all of its client's tokens anonymous.
      client && answer.kind === "consumer" && this.share(client, answer, "staleUntil"),
      query.lookedUp(answer),
    ]);
    return answer;
  }

  private share(credential: Credential, answer: Answer, until: "freshUntil" | "staleUntil"): Promise<void> {
    const now = this.now();
    const entry = cacheEntry(answer, credential, now);
    this.keep(credential, entry);
    return this.shared.set(credential, entry, entry[until] - now);
  }

  private async cachedForClient({ credential, client }: Flight): Promise<Answer | undefined> {
    if (client === undefined) return undefined;
    const entry = this.consumers.get(client.key);
    const answer = entry && this.now() < entry.renewAt ? entry.answer : await this.cachedInFleet(client);
    if (answer !== undefined) this.keep(credential, cacheEntry(answer, credential, this.now()));
    return answer;
  }

  /** The fleet's answer, unless it is due for renewal. An older one is still kept, in case OBP gives none. */
  private async cachedInFleet(credential: Credential): Promise<Answer | undefined> {
    const entry = await this.shared.get(credential);
    if (entry === undefined) return undefined;
    const current = this.now() < entry.renewAt;
    if (current || !this.consumers.has(credential.key)) this.keep(credential, entry);
    return current ? entry.answer : undefined;
  }

  private stale(credential: Credential | undefined): Identity | undefined {
    if (credential === undefined) return undefined;
    const entry = this.consumers.get(credential.key);
    if (entry === undefined || this.now() >= entry.staleUntil) return undefined;
    this.consumers.set(credential.key, prolong(entry, this.now()));
    return entry.answer;
  }

  private keep({ key }: Credential, entry: CacheEntry): void {
    const isConsumer = entry.answer.kind === "consumer";
    (isConsumer ? this.consumers : this.failures).set(key, entry);
    (isConsumer ? this.failures : this.consumers).delete(key);
  }
}
