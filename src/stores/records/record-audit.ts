import { hash } from "node:crypto";
import { inSlices } from "../../base/slices.js";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import { MINUTE } from "../../policy/periods.js";
import type { Audit, Author } from "../../telemetry/audit.js";
import type { Change } from "./record-view.js";
import { documentOf } from "./stored-record.js";

/** Longer than any replica takes to notice a change. */
const REMEMBER_MS = 5 * MINUTE.ms;
const OTHER_WRITER: Author = { by: "a direct write to MongoDB" };

/** Every replica notices every change to a record. A shared mark of its latest state lets just one of them log it. */
export class RecordAudit {
  constructor(
    private readonly audit: Audit,
    private readonly stores: FailOpenStores,
  ) {}

  /** For changes that this replica is about to make, and will log itself. */
  async claim(changes: readonly Change[]): Promise<void> {
    for await (const slice of inSlices(changes)) await Promise.all(slice.map((change) => this.isFirstToSee(change)));
  }

  /** For a claimed change that may not have been made, so that it is still logged if it appears. */
  release({ key }: Change): void {
    void this.stores.clear(markOf(key));
  }

  async noticed(changes: readonly Change[]): Promise<void> {
    for await (const slice of inSlices(changes)) {
      await Promise.all(
        slice.map(async (change) => (await this.isFirstToSee(change)) && this.log(change, OTHER_WRITER)),
      );
    }
  }

  private async isFirstToSee({ key, after }: Change): Promise<boolean> {
    const state = hash("sha1", JSON.stringify(after ? documentOf(after) : null), "base64url");
    return (await this.stores.swap(markOf(key), state, REMEMBER_MS)) !== state;
  }

  log({ before, after }: Change, author: Author): void {
    const id = (after ?? before)?.id ?? "";
    this.audit({ what: "record", id, before: before && documentOf(before), after: after && documentOf(after) }, author);
  }
}

function markOf(key: string): string {
  return `audited:${key}`;
}
