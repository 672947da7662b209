import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { withDeadline } from "../../base/deadline.js";
import { FairQueue } from "../../base/fair-queue.js";
import type { Credential, Identities, Identity, IdentityQuery, Unknown } from "../../policy/identity.js";
import { UNNAMED } from "../../policy/identity.js";
import type { Refused } from "../../policy/verdict.js";
import { consentIdOf, isRespelt } from "../../request/credentials.js";
import { V7 } from "../generations.js";
import { IdentityCache } from "./identity-cache.js";
import type { IdentityEndpoint } from "./identity-endpoint.js";
import type { OAuth2Clients } from "./oauth2-clients.js";
import type { SharedCache } from "./shared-cache.js";

/** One sender's look-ups leave a quarter of those that may be at OBP to the others. */
const SENDERS_SHARE = 0.75;
/** A sender with no more than this many look-ups under way is not to blame for their wait. */
const FEW_FLIGHTS = 32;
const MAX_FLIGHTS_PER_SENDER = 1024;
/** Past the first number, only a sender that has none under way gets another. */
const MAX_FLIGHTS = { busySenders: 4096, all: 8192 };
/** How often to check on a look-up that another replica is making. */
const POLL_MS = 15;
const RENEWAL_WAIT_MS = 5000;
/** How long a look-up may still wait to begin once its call has gone on as unknown. */
const LATE_START_MS = 10_000;
/** A rejection of an accepted credential is believed when OBP repeats it after this long. */
const CONFIRM_AFTER_MS = 2000;
const MAX_CONSENTS = 20_000;

/** A look-up in progress. It is single-flight: calls that bring the same credential meanwhile share it. */
interface Flight {
  readonly credential: Credential;
  readonly query: IdentityQuery;
  /** A look-up that has not begun by then is dropped. */
  wantedUntil: number;
  hasBegun: boolean;
  /** Set once the credential has been verified as a token of this OAuth2 client. */
  client?: Credential | undefined;
}

/** Undefined: OBP gave no answer. */
type FlightResult = Identity | Refused | undefined;

interface RunningFlight {
  readonly flight: Flight;
  readonly result: Promise<FlightResult>;
}

/** Looks in this replica's memory, then in the fleet's, and only then asks OBP. */
export class KnownIdentities implements Identities {
  private readonly cache: IdentityCache;
  private readonly flights = new Map<string, RunningFlight>();
  private readonly flightsBySender = new Map<string, number>();
  private readonly queue = new FairQueue(() => this.maxLookUps());
  /** The key of the credential in which each consent was first accepted, by a hash of its header's name and its id. */
  private readonly consents = new LRUCache<string, string>({ max: MAX_CONSENTS });

  constructor(
    private readonly endpoint: IdentityEndpoint,
    shared: SharedCache,
    private readonly oauth2: OAuth2Clients,
    private readonly now: () => number,
  ) {
    this.cache = new IdentityCache(shared, now);
  }

  known(credential: Credential, address: string | undefined): Identity | undefined {
    if (credential.isOAuth1 && this.endpoint.generation.current?.acceptsOAuth1) return UNNAMED;
    const entry = this.cache.get(credential);
    const now = this.now();
    if (entry === undefined || now >= entry.freshUntil) return undefined;
    if (now >= entry.renewAt && !this.flights.has(credential.key)) void this.resolve(credential, renewal(address));
    return entry.answer;
  }

  async find(credential: Credential, query: IdentityQuery): Promise<Identity | Refused> {
    return this.known(credential, query.address) ?? this.resolve(credential, query);
  }

  private async resolve(credential: Credential, query: IdentityQuery): Promise<Identity | Refused> {
    const deadline = this.now() + query.waitMs;
    const running = this.flights.get(credential.key) ?? this.begin(credential, query);
    if (running === undefined) return this.cache.stale(credential) ?? { kind: "unknown", queued: true };
    const { flight } = running;
    flight.wantedUntil = Math.max(flight.wantedUntil, deadline);
    const result = await withDeadline(running.result, query.waitMs, () => undefined);
    // That veto was of another call's address.
    if (result?.kind === "refused" && flight.query.address !== query.address) {
      return this.resolve(credential, { ...query, waitMs: deadline - this.now() });
    }
    return result ?? this.cache.stale(credential) ?? this.cache.stale(flight.client) ?? this.unknown(running);
  }

  private unknown({ flight, result }: RunningFlight): Unknown {
    const { sender, isSerial } = flight.query;
    const few = isSerial() ? 1 : Math.max(FEW_FLIGHTS, this.sendersShare());
    if (!flight.hasBegun && (this.flightsBySender.get(sender) ?? 0) > few) return { kind: "unknown", queued: true };
    flight.wantedUntil = this.now() + LATE_START_MS;
    const late = result.then((answer) => (answer?.kind === "refused" ? undefined : answer));
    return { kind: "unknown", queued: false, late };
  }

  private begin(credential: Credential, query: IdentityQuery): RunningFlight | undefined {
    const { sender } = query;
    const own = this.flightsBySender.get(sender) ?? 0;
    if (own >= MAX_FLIGHTS_PER_SENDER || this.flights.size >= MAX_FLIGHTS[own > 0 ? "busySenders" : "all"])
      return undefined;
    this.flightsBySender.set(sender, own + 1);
    const flight: Flight = { credential, query, wantedUntil: 0, hasBegun: false };
    const result = this.run(flight).finally(() => {
      this.flights.delete(credential.key);
      const left = (this.flightsBySender.get(sender) ?? 1) - 1;
      if (left === 0) this.flightsBySender.delete(sender);
      else this.flightsBySender.set(sender, left);
    });
    const running = { flight, result };
    this.flights.set(credential.key, running);
    return running;
  }

  private async run(flight: Flight): Promise<FlightResult> {
    const { credential, query } = flight;
    const client = await this.oauth2.clientOf(credential, query.sender);
    flight.client = client;
    const cached =
      (client && (await this.cache.fromClient(credential, client))) ?? (await this.cache.fromFleet(credential));
    return (
      cached ??
      this.queue.run(
        query.sender,
        () => (query.isSerial() ? 1 : this.sendersShare()),
        () => this.ask(flight),
      )
    );
  }

  private async ask(flight: Flight): Promise<FlightResult> {
    const { credential, client, query } = flight;
    const { cache } = this;
    if (this.now() >= flight.wantedUntil) return undefined;
    flight.hasBegun = true;
    // A credential that has named a Consumer keeps working, whatever else its address has sent.
    // Respelt ones can still be vetoed, or an address could collect ever more of them to renew.
    const veto = cache.wasAccepted(credential) && !this.isRespelt(credential) ? undefined : await query.veto();
    if (veto !== undefined) return cache.stale(credential) ?? cache.stale(client) ?? veto;
    do {
      // The lock first: a replica stores its answer before it unlocks.
      const [locked, cached] = await Promise.all([cache.shared.lock(credential), cache.fromFleet(credential)]);
      if (locked) {
        const result = cached ?? (await this.lookUp(flight));
        void cache.shared.unlock(credential);
        return result;
      }
      if (cached !== undefined) return cached;
      await sleep(POLL_MS);
    } while (this.now() < flight.wantedUntil);
    return undefined;
  }

  private async lookUp({ credential, client, query }: Flight): Promise<FlightResult> {
    const { cache } = this;
    const isRenewal = cache.wasAccepted(credential);
    const said = await this.endpoint.lookUp(credential.headers, query.address);
    const answer = said?.kind === "failed" && !(await this.believesRejection(credential)) ? undefined : said;
    await Promise.all([
      // Only a credential that has stayed in use is worth an hour of Redis's memory. A gateway mints one for each call.
      answer && cache.store(credential, answer, isRenewal ? "staleUntil" : "freshUntil"),
      // Never a failure: one bad token must not make all of its client's tokens anonymous.
      client && answer?.kind === "consumer" && cache.store(client, answer, "staleUntil"),
      query.lookedUp(answer, answer !== undefined && answer.kind !== "failed" && this.isRespelt(credential)),
    ]);
    return answer;
  }

  /** For a credential that OBP has accepted. A gateway mints its tokens, so none of them is a respelling. */
  private isRespelt(credential: Credential): boolean {
    if (credential.fromGateway) return false;
    if (isRespelt(credential)) return true;
    // OBP may not check a consent's signature, so a respelling can look like any other consent.
    const consentId = consentIdOf(credential);
    if (consentId === undefined) return false;
    // A client may send one consent both as Consent-Id and as Consent-JWT.
    const consent = hash("sha256", `${credential.headers[0]}:${consentId}`, "base64url");
    const first = this.consents.get(consent) ?? credential.key;
    this.consents.set(consent, first);
    return first !== credential.key;
  }

  /** OBP can answer its own failure as it does a bad token, and that must not make a suspended Consumer anonymous. */
  private async believesRejection(credential: Credential): Promise<boolean> {
    const doubtedForMs = this.cache.doubt(credential);
    if (doubtedForMs === undefined) return true;
    return (await this.endpoint.acceptsGoodCredentials()) !== false && doubtedForMs >= CONFIRM_AFTER_MS;
  }

  private maxLookUps(): number {
    return (this.endpoint.generation.current ?? V7).maxLookUps;
  }

  private sendersShare(): number {
    return Math.ceil(this.maxLookUps() * SENDERS_SHARE);
  }
}

function renewal(address: string | undefined): IdentityQuery {
  const nothing = async (): Promise<undefined> => undefined;
  return {
    address,
    sender: "renewals",
    isSerial: () => false,
    waitMs: RENEWAL_WAIT_MS,
    veto: nothing,
    lookedUp: nothing,
  };
}
