import { forEachInSlices } from "../../base/slices.js";
import type { Author } from "../../telemetry/audit.js";
import type { RecordAudit } from "./record-audit.js";
import type { RecordStore } from "./record-store.js";
import type { Change } from "./record-view.js";
import { sameRecord } from "./stored-record.js";

/** The only way in which the limiter changes records, so that every change has its audit line. */
export class RecordWriter {
  constructor(
    private readonly store: RecordStore,
    private readonly audit: RecordAudit,
  ) {}

  async write(changes: readonly Change[], author: Author): Promise<void> {
    if (changes.length === 0) return;
    const { store, audit } = this;
    await audit.claim(changes);
    try {
      await store.write(changes);
    } catch (error) {
      await forEachInSlices(changes, (change) => {
        if (sameRecord(change.after, store.view.stored.get(change.key))) audit.log(change, author);
        else audit.release(change);
      });
      throw error;
    }
    await forEachInSlices(changes, (change) => audit.log(change, author));
  }
}
