import pLimit from "p-limit";
import type { Logger } from "pino";
import { MINUTE, SECOND } from "../../policy/periods.js";
import { blockedByZero, planMirror } from "./mirror-plan.js";
import type { ObpRecords, Polled } from "./obp-records.js";
import type { RecordStore, ZeroState } from "./record-store.js";
import type { Change } from "./record-view.js";

/** How soon to try again when no replica is ready for want of a mirror, or the store is known to lack a change. */
const RETRY_MS = 2 * SECOND.ms;
/** A poll that timed out says little of what the next will cost. */
const MAX_REST_AFTER_FAILURE_MS = MINUTE.ms;
/** How many Consumers one replica fetches at once after writes, and how many may wait. The next poll has the rest. */
const FETCHES_AT_ONCE = 2;
const MAX_WAITING = 1000;
/** Keeps the state document, and the line in the log, small. */
const MAX_NAMED = 1000;

export interface MirrorParts {
  readonly obp: Pick<ObpRecords, "all" | "of"> & { readonly session: { open(): Promise<unknown> } };
  readonly store: RecordStore;
  write(changes: readonly Change[]): Promise<void>;
  readonly restPerPoll: number;
  readonly log: Pick<Logger, "info" | "warn">;
  now(): number;
}

/** Copies the records that OBP owns into the store. It never touches a local one. */
export class Mirror {
  /** How many changes OBP has made to Consumers that it did not name, and how many of them a poll has covered. */
  private known = 0;
  private covered = 0;
  private readonly fetches = pLimit(FETCHES_AT_ONCE);
  /** Fetches that have not yet begun, so that they will see any change made by now. */
  private readonly waiting = new Map<string, Promise<void>>();
  /** The Consumers whose last fetch failed, the longest ago first. */
  private readonly failed = new Set<string>();
  private retryAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly parts: MirrorParts) {}

  get hasPolled(): boolean {
    return this.parts.store.mirroredAt !== undefined;
  }

  get hasFailedFetches(): boolean {
    return this.failed.size > 0;
  }

  /** Mirrors every record if that is due, and says whether it did. */
  async poll(intervalMs: number): Promise<boolean> {
    const { obp, store, restPerPoll, log, now } = this.parts;
    const { known } = this;
    const isOverdue = store.mirroredAt === undefined || store.isBehind || this.covered < known;
    // First, so that a replica with a bad credential does not claim a poll that one with a good credential would make.
    await obp.session.open();
    let restMs = 0;
    const run = async (number: number): Promise<void> => {
      const startedAt = now();
      const failedBefore = [...this.failed];
      const polled = await obp.all().catch((error: unknown) => {
        restMs = Math.min((now() - startedAt) * restPerPoll, MAX_REST_AFTER_FAILURE_MS);
        throw error;
      });
      const tookMs = now() - startedAt;
      restMs = tookMs * restPerPoll;
      await store.order.applyPoll(number, (overtaken, last) => this.apply(polled, overtaken, last));
      this.covered = known;
      for (const consumerId of failedBefore) this.failed.delete(consumerId);
      for (const consumerId of polled.failed) this.failed.add(consumerId);
      if (restMs > Math.max(intervalMs, MINUTE.ms / 2)) {
        const [took, rest] = [tookMs, restMs].map((ms) => Math.round(ms / SECOND.ms));
        log.info({ event: "mirror_spaced" }, `reading OBP's records took ${took} s, so the next poll is in ${rest} s`);
      }
    };
    return store.order.pollIfDue(isOverdue ? Math.min(intervalMs, RETRY_MS) : intervalMs, {
      run,
      restMs: () => restMs,
    });
  }

  /** For a change to a Consumer that OBP does not name. It never cuts OBP's rest short. Tells when it is mirrored. */
  pollSoon(): () => boolean {
    const change = ++this.known;
    return () => this.covered >= change;
  }

  /** For a change that OBP has just made to this Consumer's records. Changes that come together share a fetch. */
  async catchUp(consumerId: string): Promise<void> {
    if (!this.waiting.has(consumerId) && this.waiting.size < MAX_WAITING) {
      const fetch = (): Promise<void> => {
        this.waiting.delete(consumerId);
        return this.fetch(consumerId);
      };
      this.waiting.set(consumerId, this.fetches(fetch));
    }
    await this.waiting.get(consumerId);
  }

  /** Tries the failed fetches again, until one fails. Says whether it mended them all. */
  async retry(): Promise<boolean> {
    if (this.failed.size === 0 || this.parts.now() < this.retryAt) return false;
    try {
      for (const consumerId of [...this.failed]) await this.catchUp(consumerId);
    } finally {
      this.retryAt = this.parts.now() + RETRY_MS;
    }
    return true;
  }

  private async fetch(consumerId: string): Promise<void> {
    const { obp, store, write } = this.parts;
    const { view, order } = store;
    try {
      // A poll that overtakes this fetch may have missed the Consumer, so it is then made again.
      for (let isApplied = false; !isApplied; ) {
        const number = await order.takeNumber();
        const fetched = await obp.of(consumerId);
        const apply = async (): Promise<void> => write(await planMirror(view, view.held(consumerId), fetched));
        isApplied = await order.applyConsumer(number, consumerId, apply);
      }
      this.failed.delete(consumerId);
    } catch (error) {
      this.failed.delete(consumerId);
      if (this.failed.size < MAX_WAITING) this.failed.add(consumerId);
      throw error;
    }
  }

  private async apply(polled: Polled, overtaken: ReadonlySet<string>, last: ZeroState | undefined): Promise<ZeroState> {
    const { store, write, log, now } = this.parts;
    const { view } = store;
    await write(await planMirror(view, view, polled, overtaken));

    const { zeroIsUnlimited } = polled.generation;
    const isUpgraded = last?.zeroIsUnlimited === true && !zeroIsUnlimited;
    const suspects = isUpgraded ? view : (last?.blockedByUpgrade ?? []).flatMap((id) => view.held(id));
    const blocked = await blockedByZero(view, suspects, now());
    const blockedByUpgrade = blocked.slice(0, MAX_NAMED);
    if (isUpgraded && blocked.length > 0) {
      log.warn(
        { event: "zero_now_blocks", consumers: blockedByUpgrade, count: blocked.length },
        "OBP was upgraded, so a 0 in a record now blocks these Consumers. To mean no limit, change it to -1 in OBP",
      );
    }
    return { zeroIsUnlimited, blockedByUpgrade };
  }
}
