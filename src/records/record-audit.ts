import { hash } from "node:crypto";
import type { Audit, Author } from "../operator/audit.js";
import type { FailOpenStores } from "../policy/fail-open-stores.js";
import { MINUTE } from "../policy/periods.js";
import { forEachInTurns, inTurns } from "../timing/in-turns.js";
import type { RecordStore } from "./record-store.js";
import type { Change } from "./record-view.js";
import { documentOf, sameRecord } from "./stored-record.js";

/** Longer than any replica takes to notice a change. */
const REMEMBER_MS = 5 * MINUTE.ms;
const OTHER_WRITER: Author = { by: "a direct write to MongoDB" };

/** Every replica notices every change to a record. A shared mark of its latest state lets just one of them log it. */
export class RecordAudit {
  constructor(
    private readonly audit: Audit,
    private readonly stores: FailOpenStores,
  ) {}

  /** The only way in which the limiter changes records. */
  async write(store: RecordStore, changes: readonly Change[], author: Author): Promise<void> {
    if (changes.length === 0) return;
    for await (const slice of inTurns(changes)) await Promise.all(slice.map((change) => this.isFirstToSee(change)));
    try {
      await store.write(changes);
    } catch (error) {
      // Those that the view does not show are unmarked, so that they are still logged if they turn up.
      await forEachInTurns(changes, (change) => {
        if (sameRecord(change.after, store.view.stored.get(change.key))) this.log(change, author);
        else void this.stores.clear(markOf(change.key));
      });
      throw error;
    }
    await forEachInTurns(changes, (change) => this.log(change, author));
  }

  async noticed(changes: readonly Change[]): Promise<void> {
    for await (const slice of inTurns(changes)) {
      await Promise.all(
        slice.map(async (change) => (await this.isFirstToSee(change)) && this.log(change, OTHER_WRITER)),
      );
    }
  }

  private async isFirstToSee({ key, after }: Change): Promise<boolean> {
    const state = hash("sha1", JSON.stringify(after ? documentOf(after) : null), "base64url");
    return (await this.stores.swap(markOf(key), state, REMEMBER_MS)) !== state;
  }

  private log({ before, after }: Change, author: Author): void {
    const id = (after ?? before)?.id ?? "";
    this.audit({ what: "record", id, before: before && documentOf(before), after: after && documentOf(after) }, author);
  }
}

function markOf(key: string): string {
  return `audited:${key}`;
}
