import { MongoServerError } from "mongodb";
import type { Logger } from "pino";
import { withDeadline } from "../../base/deadline.js";
import { repeat, until } from "../../base/loops.js";
import { Outage } from "../../base/outage.js";
import type { Settings } from "../../config/schema.js";
import type { ObpGeneration } from "../../obp/generations.js";
import { REST_PER_READ } from "../../obp/records-feed.js";
import type { SyncSession } from "../../obp/sync-session.js";
import { SECOND } from "../../policy/periods.js";
import type { Mongo } from "../mongo.js";
import { EmbeddedRecords } from "./embedded-records.js";
import { Mirror } from "./mirror.js";
import { blockedByZero } from "./mirror-plan.js";
import { MongoRecords } from "./mongo-records.js";
import { ObpRecords } from "./obp-records.js";
import type { RecordAudit } from "./record-audit.js";
import type { RecordStore } from "./record-store.js";
import { type Change, RecordView } from "./record-view.js";
import { RecordWriter } from "./record-writer.js";

/** A change must reach every replica within a second. */
const REFRESH_MS = 250;
/** How long a write through OBP waits for its mirror, which then goes on in the background. */
const CATCH_UP_MS = 15 * SECOND.ms;
/** How often a replica checks whether a mirror is due. */
const MIRROR_CHECK_MS = 500;
/** Without MongoDB the replicas cannot share the polls, so each of the usual three rests for all. */
const REST_PER_LONE_POLL = 3 * REST_PER_READ;
const BY_OBP = { by: "OBP" };

/** Keeps this replica's view of the records current: from MongoDB, and through the mirror from OBP. */
export class RecordSync {
  readonly store: RecordStore;
  readonly writer: RecordWriter;
  /** Whether the records live in this process alone. */
  readonly isEmbedded: boolean;
  refreshedAt: number | undefined;
  readonly storeOutage: Outage;
  readonly mirrorOutage: Outage;
  private readonly obp: ObpRecords | undefined;
  private readonly storeMirror: Mirror | undefined;
  /** Takes over while MongoDB is down. */
  private readonly memoryMirror: Mirror | undefined;
  /** Whether MongoDB answered and said no, as to a wrong password. */
  private isRefused = false;

  constructor(
    private readonly settings: Settings,
    mongo: Mongo | undefined,
    /** Absent when there is no mirror. */
    readonly session: SyncSession | undefined,
    generation: ObpGeneration,
    private readonly audit: RecordAudit,
    private readonly log: Logger,
  ) {
    this.storeOutage = new Outage("MongoDB", log);
    this.mirrorOutage = new Outage("The mirror of OBP's records", log);
    const store = this.openStore(mongo);
    this.store = store;
    this.writer = new RecordWriter(store, audit);
    this.isEmbedded = store instanceof EmbeddedRecords;
    if (session === undefined) return;

    const obp = new ObpRecords(session, generation, store.view, this.reportUnreadable);
    const parts = { obp, log, now: Date.now };
    const write = (changes: readonly Change[]): Promise<void> => this.writer.write(changes, BY_OBP);
    this.obp = obp;
    this.storeMirror = new Mirror({ ...parts, store, write, restPerPoll: REST_PER_READ });
    if (!(store instanceof MongoRecords)) return;
    this.memoryMirror = new Mirror({
      ...parts,
      store: new EmbeddedRecords(store.view, Date.now),
      write: (changes) => this.writeToMemory(store, changes),
      restPerPoll: REST_PER_LONE_POLL,
    });
  }

  get syncEnabled(): boolean {
    return this.settings["obp.sync.enabled"];
  }

  /** `mayAskObp` is false while the limiter is switched off. */
  start(mayAskObp: () => boolean, stop: AbortSignal): void {
    const { store, storeOutage, mirrorOutage } = this;
    const refresh = async (): Promise<void> => {
      await store.refresh();
      this.refreshedAt = Date.now();
      storeOutage.ended();
      // An empty collection is not "no limits" while OBP's records have yet to arrive.
      store.view.loaded ||= this.session === undefined || store.mirroredAt !== undefined;
    };
    void repeat(REFRESH_MS, stop, refresh, (error) => {
      this.isRefused = error instanceof MongoServerError;
      storeOutage.began(error);
    });

    const intervalMs = this.settings["obp.sync.interval_seconds"] * SECOND.ms;
    const keepMirroring = (step: (mirror: Mirror) => Promise<boolean>): void => {
      const run = async (): Promise<void> => {
        const { mirror } = this;
        if (mirror !== undefined && mayAskObp() && (await step(mirror))) this.mirrored(mirror);
      };
      void repeat(MIRROR_CHECK_MS, stop, run, (error) => mirrorOutage.began(error));
    };
    keepMirroring((mirror) => mirror.retry());
    keepMirroring(async (mirror) => {
      // A short outage, such as an election, is no reason for every replica to poll.
      const isFresh = store.view.loaded && Date.now() < (this.refreshedAt ?? 0) + intervalMs;
      if (mirror === this.memoryMirror && isFresh) return false;
      // Early by one check, so that no two polls are more than the interval apart.
      return mirror.poll(intervalMs - MIRROR_CHECK_MS);
    });
  }

  /** Mirrors a change that OBP has just made to these Consumers' records. If that fails, it is tried again. */
  async catchUp(consumerIds: Iterable<string>): Promise<void> {
    const { mirror } = this;
    if (mirror === undefined) return;
    const caughtUp = Promise.all([...consumerIds].map((consumerId) => mirror.catchUp(consumerId))).then(
      () => undefined,
      (error: unknown) => this.mirrorOutage.began(error),
    );
    await withDeadline(caughtUp, CATCH_UP_MS, () => undefined);
  }

  /** The same when OBP does not say whose records it changed, so that only a poll can find them. */
  async catchUpByPoll(): Promise<void> {
    const isMirrored = this.mirror?.pollSoon();
    if (isMirrored !== undefined) await until(isMirrored, AbortSignal.timeout(CATCH_UP_MS)).catch(() => undefined);
  }

  /** The Consumers that a 0 has blocked ever since an upgrade of OBP gave it that meaning. */
  async blockedByUpgrade(): Promise<string[]> {
    const { view, order } = this.store;
    const named = (await order.zeroState())?.blockedByUpgrade ?? [];
    return blockedByZero(
      view,
      named.flatMap((id) => view.held(id)),
      Date.now(),
    );
  }

  /** Throws with the cause until the records have loaded. */
  loadedView(): RecordView {
    const { view } = this.store;
    if (!view.loaded) throw new Error(this.whyNotLoaded());
    return view;
  }

  /** Undefined once the replica can enforce: with all records, or in an outage of MongoDB with OBP's. */
  waitingFor(): string | undefined {
    const { loaded, hasObpRecords } = this.store.view;
    // A rollout with wrong settings must not replace replicas that have the local records.
    const isOutage = this.storeOutage.error !== undefined && !this.isRefused;
    return loaded || (hasObpRecords && isOutage) ? undefined : this.whyNotLoaded();
  }

  private get mirror(): Mirror | undefined {
    return this.storeOutage.error === undefined ? this.storeMirror : this.memoryMirror;
  }

  private mirrored(mirror: Mirror): void {
    if (!mirror.hasFailedFetches) this.mirrorOutage.ended();
    if (mirror.hasPolled) this.store.view.hasObpRecords = true;
  }

  private whyNotLoaded(): string {
    const progress = this.obp?.progress;
    if (this.storeOutage.error) return `the records have not loaded from MongoDB: ${this.storeOutage.error.message}`;
    if (progress) return `OBP's records are being mirrored: ${progress.done} of ${progress.total} Consumers`;
    if (this.mirrorOutage.error) return `OBP's records have not been mirrored yet: ${this.mirrorOutage.error.message}`;
    return "the records are loading";
  }

  private async writeToMemory(store: MongoRecords, changes: readonly Change[]): Promise<void> {
    // Fetches that go through MongoDB may have overtaken this one.
    if (this.storeOutage.error === undefined) throw new Error("MongoDB came back while OBP's records were read");
    const { loaded, hasObpRecords } = store.view;
    await store.writeToMemory(changes);
    if (loaded || hasObpRecords) await this.audit.noticed(changes, BY_OBP);
  }

  private openStore(mongo: Mongo | undefined): RecordStore {
    const view = new RecordView(({ id, source }) =>
      this.log.warn({ event: "record_duplicate", id, source }, "two records share this id, and only one counts"),
    );
    if (mongo === undefined) return new EmbeddedRecords(view, Date.now);
    return new MongoRecords(mongo, view, this.session !== undefined, {
      unreadable: this.reportUnreadable,
      changed: (changes) => void this.audit.noticed(changes),
      behind: (count) =>
        this.log.warn(
          { event: "records_unsaved", count },
          "MongoDB lacks some of OBP's records, or has older copies. They stay in force, and will be mirrored again",
        ),
    });
  }

  private readonly reportUnreadable = (id: string, reason: string): void => {
    this.log.warn({ event: "record_unreadable", id }, `record ${id} is skipped: ${reason}`);
  };
}
