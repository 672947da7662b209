import { LRUCache } from "lru-cache";
import type { Credential } from "../../policy/identity.js";
import type { CacheEntry } from "./cache-entry.js";
import { cacheEntry, prolong } from "./cache-entry.js";
import type { Answer } from "./identity-endpoint.js";
import type { SharedCache } from "./shared-cache.js";

const MAX_ACCEPTED = 250_000;
const MAX_REJECTED = 20_000;
const MAX_REJECTED_BYTES = 16_000_000;

/** OBP's answers about credentials: this replica's, in memory, in front of the fleet's. */
export class IdentityCache {
  // Apart, so that a flood of junk cannot push out the Consumers.
  private readonly accepted = new LRUCache<string, CacheEntry>({ max: MAX_ACCEPTED });
  private readonly rejected = new LRUCache<string, CacheEntry>({
    max: MAX_REJECTED,
    maxSize: MAX_REJECTED_BYTES,
    sizeCalculation: ({ answer }) => (answer.kind === "failed" ? answer.body.length : 0) + 1,
  });

  constructor(
    readonly shared: SharedCache,
    private readonly now: () => number,
  ) {}

  get({ key }: Credential): CacheEntry | undefined {
    return this.accepted.get(key) ?? this.rejected.get(key);
  }

  /** Whether OBP has ever accepted it, as far as this replica remembers. */
  wasAccepted({ key }: Credential): boolean {
    return this.accepted.has(key);
  }

  /** The fleet's answer, unless it is due for renewal. An older one is still kept, in case OBP gives none. */
  async fromFleet(credential: Credential): Promise<Answer | undefined> {
    const entry = await this.shared.get(credential);
    if (entry === undefined) return undefined;
    const current = this.now() < entry.renewAt;
    if (current || !this.wasAccepted(credential)) this.keep(credential, entry);
    return current ? entry.answer : undefined;
  }

  /** The answer for a verified token's OAuth2 client, which then serves for the token too. */
  async fromClient(credential: Credential, client: Credential): Promise<Answer | undefined> {
    const entry = this.accepted.get(client.key);
    const answer = entry && this.now() < entry.renewAt ? entry.answer : await this.fromFleet(client);
    if (answer !== undefined) this.keep(credential, cacheEntry(answer, credential, this.now()));
    return answer;
  }

  /** An old answer, for use while OBP gives none. */
  stale(credential: Credential | undefined): Answer | undefined {
    const entry = credential && this.usable(credential);
    if (credential && entry) this.accepted.set(credential.key, prolong(entry, this.now()));
    return entry?.answer;
  }

  /** Notes that OBP has rejected a credential that it had accepted, and says for how long it has been doing so. */
  doubt(credential: Credential): number | undefined {
    const entry = this.usable(credential);
    if (entry === undefined) return undefined;
    const { doubtedAt = this.now() } = entry;
    this.accepted.set(credential.key, { ...entry, doubtedAt });
    return this.now() - doubtedAt;
  }

  /** For this replica, and for the fleet until `until`. */
  store(credential: Credential, answer: Answer, until: "freshUntil" | "staleUntil"): Promise<void> {
    const now = this.now();
    const entry = cacheEntry(answer, credential, now);
    this.keep(credential, entry);
    return this.shared.set(credential, entry, entry[until] - now);
  }

  private usable({ key }: Credential): CacheEntry | undefined {
    const entry = this.accepted.get(key);
    return entry !== undefined && this.now() < entry.staleUntil ? entry : undefined;
  }

  private keep({ key }: Credential, entry: CacheEntry): void {
    const isRejected = entry.answer.kind === "failed";
    (isRejected ? this.rejected : this.accepted).set(key, entry);
    (isRejected ? this.accepted : this.rejected).delete(key);
  }
}
