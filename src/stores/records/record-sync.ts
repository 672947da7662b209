import type { Logger } from "pino";
import { withDeadline } from "../../base/deadline.js";
import { repeat } from "../../base/loops.js";
import { Outage } from "../../base/outage.js";
import type { Settings } from "../../config/schema.js";
import type { SyncSession } from "../../obp/sync-session.js";
import { SECOND } from "../../policy/periods.js";
import type { Mongo } from "../mongo.js";
import { EmbeddedRecords } from "./embedded-records.js";
import { Mirror } from "./mirror.js";
import { MongoRecords } from "./mongo-records.js";
import type { RecordAudit } from "./record-audit.js";
import type { RecordStore } from "./record-store.js";
import { RecordView } from "./record-view.js";
import { RecordWriter } from "./record-writer.js";

/** A change must reach every replica within a second. */
const REFRESH_MS = 250;
/** How long a write through OBP waits for its mirror, which then goes on in the background. */
const CATCH_UP_MS = 15 * SECOND.ms;
/** How often a replica checks whether a mirror is due. */
const MIRROR_CHECK_MS = 500;

/** Keeps this replica's view of the records current: from MongoDB, and through the mirror from OBP. */
export class RecordSync {
  readonly store: RecordStore;
  readonly writer: RecordWriter;
  /** Whether the records live in this process alone. */
  readonly isEmbedded: boolean;
  refreshedAt: number | undefined;
  readonly storeOutage: Outage;
  readonly mirrorOutage: Outage;
  private readonly mirror: Mirror | undefined;

  constructor(
    private readonly settings: Settings,
    mongo: Mongo | undefined,
    /** Absent when there is no mirror. */
    readonly session: SyncSession | undefined,
    private readonly audit: RecordAudit,
    private readonly log: Logger,
  ) {
    this.storeOutage = new Outage("MongoDB", log);
    this.mirrorOutage = new Outage("The mirror of OBP's records", log);
    this.store = this.openStore(mongo);
    this.writer = new RecordWriter(this.store, audit);
    this.isEmbedded = this.store instanceof EmbeddedRecords;
    this.mirror = session && new Mirror(session, this.store, this.writer, this.reportUnreadable);
  }

  get syncEnabled(): boolean {
    return this.settings["obp.sync.enabled"];
  }

  /** `mayAskObp` is false while the limiter is switched off. */
  start(mayAskObp: () => boolean, stop: AbortSignal): void {
    const { store, mirror, storeOutage, mirrorOutage } = this;
    const refresh = async (): Promise<void> => {
      await store.refresh();
      this.refreshedAt = Date.now();
      storeOutage.ended();
      // An empty collection is not "no limits" while OBP's records have yet to arrive.
      store.view.loaded ||= mirror === undefined || store.mirroredAt !== undefined;
    };
    void repeat(REFRESH_MS, stop, refresh, (error) => storeOutage.began(error));
    if (mirror === undefined) return;

    const intervalMs = this.settings["obp.sync.interval_seconds"] * SECOND.ms;
    const poll = async (): Promise<void> => {
      if (!mayAskObp() || storeOutage.error !== undefined) return;
      // Early by one check, so that no two fetches are more than the interval apart.
      if (await mirror.poll(intervalMs - MIRROR_CHECK_MS)) mirrorOutage.ended();
    };
    void repeat(MIRROR_CHECK_MS, stop, poll, (error) => mirrorOutage.began(error));
  }

  /** Mirrors a change that OBP has just made. If that fails, the next polls try again. */
  async catchUp(): Promise<void> {
    if (this.mirror === undefined) return;
    const caughtUp = this.mirror.catchUp().then(
      () => this.mirrorOutage.ended(),
      (error: unknown) => this.mirrorOutage.began(error),
    );
    await withDeadline(caughtUp, CATCH_UP_MS, () => undefined);
  }

  /** Throws with the cause until the records have loaded. */
  loadedView(): RecordView {
    const waitingFor = this.waitingFor();
    if (waitingFor !== undefined) throw new Error(waitingFor);
    return this.store.view;
  }

  /** Undefined once the records have loaded. */
  waitingFor(): string | undefined {
    if (this.store.view.loaded) return undefined;
    if (this.storeOutage.error) return `the records have not loaded from MongoDB: ${this.storeOutage.error.message}`;
    if (this.mirrorOutage.error) return `OBP's records have not been mirrored yet: ${this.mirrorOutage.error.message}`;
    return "the records are loading";
  }

  private openStore(mongo: Mongo | undefined): RecordStore {
    const view = new RecordView(({ id, source }) =>
      this.log.warn({ event: "record_duplicate", id, source }, "two records share this id, and only one counts"),
    );
    if (mongo === undefined) return new EmbeddedRecords(view, Date.now);
    return new MongoRecords(mongo, view, {
      unreadable: this.reportUnreadable,
      changed: (changes) => void this.audit.noticed(changes),
    });
  }

  private readonly reportUnreadable = (id: string, reason: string): void => {
    this.log.warn({ event: "record_unreadable", id }, `record ${id} is skipped: ${reason}`);
  };
}
