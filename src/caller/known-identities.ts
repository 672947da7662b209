import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Credential } from "../policy/call.js";
import type { Identities, Identity, Inquiry } from "../policy/identity.js";
import type { Refused } from "../policy/verdict.js";
import { withDeadline } from "../timing/deadline.js";
import type { Answer, IdentityEndpoint } from "./identity-endpoint.js";
import type { OAuth2Clients } from "./oauth2-clients.js";
import { prolong, type Remembered, remember } from "./remembered.js";
import type { SharedAnswers } from "./shared-answers.js";

const MAX_CONSUMER_ANSWERS = 250_000;
const MAX_FAILURES = 20_000;
const MAX_FAILURE_BYTES = 16_000_000;
const MAX_LOOK_UPS = 256;
const MAX_SEARCHES = 4096;
/** How often to check on a look-up that another replica is making. */
const POLL_MS = 15;
const RENEWAL_WAIT_MS = 5000;

/** The finding out of one credential, shared by the calls that bring it meanwhile. */
interface Search {
  readonly credential: Credential;
  readonly inquiry: Inquiry;
  /** When the last of those calls stops waiting. A look-up that has not begun by then is dropped. */
  wantedUntil: number;
  queued: boolean;
  /** Set once the credential has been verified as a token of this OAuth2 client. */
  client?: Credential | undefined;
}

/** Undefined: OBP gave no answer. */
type Outcome = Identity | Refused | undefined;

/** Looks in this replica's memory, then in the fleet's, and only then asks OBP. */
export class KnownIdentities implements Identities {
  // Apart, so that a flood of junk cannot push out the Consumers.
  private readonly consumers = new LRUCache<string, Remembered>({ max: MAX_CONSUMER_ANSWERS });
  private readonly failures = new LRUCache<string, Remembered>({
    max: MAX_FAILURES,
    maxSize: MAX_FAILURE_BYTES,
    sizeCalculation: ({ answer }) => (answer.kind === "failed" ? answer.body.length : 0) + 1,
  });
  private readonly searches = new Map<string, { search: Search; outcome: Promise<Outcome> }>();
  private readonly lookUps = pLimit(MAX_LOOK_UPS);

  constructor(
    private readonly endpoint: IdentityEndpoint,
    private readonly shared: SharedAnswers,
    private readonly oauth2: OAuth2Clients,
    private readonly now: () => number,
  ) {}

  known(credential: Credential, address: string | undefined): Identity | undefined {
    const remembered = this.consumers.get(credential.key) ?? this.failures.get(credential.key);
    const now = this.now();
    if (remembered === undefined || now >= remembered.freshUntil) return undefined;
    if (now >= remembered.renewAt && !this.searches.has(credential.key)) {
      const renewal = {
        address,
        waitMs: RENEWAL_WAIT_MS,
        veto: async () => undefined,
        lookedUp: async () => undefined,
      };
      void this.search(credential, renewal);
    }
    return remembered.answer;
  }

  async find(credential: Credential, inquiry: Inquiry): Promise<Identity | Refused> {
    return this.known(credential, inquiry.address) ?? this.search(credential, inquiry);
  }

  private async search(credential: Credential, inquiry: Inquiry): Promise<Identity | Refused> {
    const deadline = this.now() + inquiry.waitMs;
    const running = this.searches.get(credential.key) ?? this.begin(credential, inquiry);
    if (running === undefined) return this.stale(credential) ?? { kind: "unknown", queued: true };
    const { search } = running;
    search.wantedUntil = Math.max(search.wantedUntil, deadline);
    const outcome = await withDeadline(running.outcome, inquiry.waitMs, () => undefined);
    // That veto was of another call's address.
    if (outcome?.kind === "refused" && search.inquiry.address !== inquiry.address) {
      return this.search(credential, { ...inquiry, waitMs: deadline - this.now() });
    }
    return outcome ?? this.stale(credential) ?? this.stale(search.client) ?? { kind: "unknown", queued: search.queued };
  }

  private begin(credential: Credential, inquiry: Inquiry): { search: Search; outcome: Promise<Outcome> } | undefined {
    if (this.searches.size >= MAX_SEARCHES) return undefined;
    const search: Search = { credential, inquiry, wantedUntil: 0, queued: false };
    const running = { search, outcome: this.run(search).finally(() => this.searches.delete(credential.key)) };
    this.searches.set(credential.key, running);
    return running;
  }

  private async run(search: Search): Promise<Outcome> {
    search.client = await this.oauth2.clientOf(search.credential);
    const recalled = (await this.recallByClient(search)) ?? (await this.recall(search.credential));
    if (recalled !== undefined) return recalled;
    search.queued = this.lookUps.activeCount >= MAX_LOOK_UPS;
    return this.lookUps(() => this.ask(search));
  }

  private async ask(search: Search): Promise<Outcome> {
    const { credential, client, inquiry } = search;
    // A credential that has named a Consumer keeps working, whatever else its address has sent.
    const veto = this.consumers.has(credential.key) ? undefined : await inquiry.veto();
    if (veto !== undefined) return this.stale(client) ?? veto;
    while (this.now() < search.wantedUntil) {
      // The turn first: a replica stores its answer before it ends its turn.
      const [myTurn, recalled] = await Promise.all([this.shared.takeTurn(credential), this.recall(credential)]);
      if (myTurn) {
        const outcome = recalled ?? (await this.lookUp(search));
        void this.shared.endTurn(credential);
        return outcome;
      }
      if (recalled !== undefined) return recalled;
      await sleep(POLL_MS);
    }
    return undefined;
  }

  private async lookUp({ credential, client, inquiry }: Search): Promise<Outcome> {
    const answer = await this.endpoint.lookUp(credential.headers, inquiry.address);
    if (answer === undefined) return undefined;
    await Promise.all([
      // Only a credential that has stayed in use is worth an hour of Redis's memory. A gateway mints one for each call.
      this.share(credential, answer, this.consumers.has(credential.key) ? "staleUntil" : "freshUntil"),
      // Never a failure: one bad token must not make all of its client's tokens anonymous.
      client && answer.kind === "consumer" && this.share(client, answer, "staleUntil"),
      inquiry.lookedUp(answer),
    ]);
    return answer;
  }

  private share(credential: Credential, answer: Answer, until: "freshUntil" | "staleUntil"): Promise<void> {
    const now = this.now();
    const remembered = remember(answer, credential, now);
    this.keep(credential, remembered);
    return this.shared.set(credential, remembered, remembered[until] - now);
  }

  private async recallByClient({ credential, client }: Search): Promise<Answer | undefined> {
    if (client === undefined) return undefined;
    const remembered = this.consumers.get(client.key);
    const answer = remembered && this.now() < remembered.renewAt ? remembered.answer : await this.recall(client);
    if (answer !== undefined) this.keep(credential, remember(answer, credential, this.now()));
    return answer;
  }

  /** The fleet's answer, unless it is due for renewal. An older one is still kept, in case OBP gives none. */
  private async recall(credential: Credential): Promise<Answer | undefined> {
    const remembered = await this.shared.get(credential);
    if (remembered === undefined) return undefined;
    const current = this.now() < remembered.renewAt;
    if (current || !this.consumers.has(credential.key)) this.keep(credential, remembered);
    return current ? remembered.answer : undefined;
  }

  private stale(credential: Credential | undefined): Identity | undefined {
    if (credential === undefined) return undefined;
    const remembered = this.consumers.get(credential.key);
    if (remembered === undefined || this.now() >= remembered.staleUntil) return undefined;
    this.consumers.set(credential.key, prolong(remembered, this.now()));
    return remembered.answer;
  }

  private keep({ key }: Credential, remembered: Remembered): void {
    const isConsumer = remembered.answer.kind === "consumer";
    (isConsumer ? this.consumers : this.failures).set(key, remembered);
    (isConsumer ? this.failures : this.consumers).delete(key);
  }
}
