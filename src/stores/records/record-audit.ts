import { hash } from "node:crypto";
import { forEachInSlices, inSlices } from "../../base/slices.js";
import type { FailOpenStores } from "../../policy/fail-open-stores.js";
import { MINUTE } from "../../policy/periods.js";
import type { Audit, Author } from "../../telemetry/audit.js";
import type { Change } from "./record-view.js";
import { documentOf } from "./stored-record.js";

/** Longer than any replica takes to notice a change. */
const REMEMBER_MS = 5 * MINUTE.ms;
const OTHER_WRITER: Author = { by: "a direct write to MongoDB" };
/** In a write of more changes than this, the records that were added at one instant share a mark. */
const BULK = 1000;

/** Every replica notices every change to a record. A shared mark of its latest state lets just one of them log it. */
export class RecordAudit {
  constructor(
    private readonly audit: Audit,
    private readonly stores: FailOpenStores,
  ) {}

  /** For changes that this replica is about to make, and will log itself. */
  async claim(changes: readonly Change[]): Promise<void> {
    const shared = new Set<string>();
    const single: Change[] = [];
    await forEachInSlices(changes, (change) => {
      const mark = changes.length > BULK ? sharedMarkOf(change) : undefined;
      if (mark === undefined) single.push(change);
      else shared.add(mark);
    });
    for await (const slice of inSlices(shared)) {
      await Promise.all(slice.map((mark) => this.stores.set(mark, "1", REMEMBER_MS)));
    }
    for await (const slice of inSlices(single)) await Promise.all(slice.map((change) => this.isFirstToSee(change)));
  }

  /** For a claimed change that may not have been made, so that it is still logged if it appears. */
  release(change: Change): void {
    for (const mark of [markOf(change.key), sharedMarkOf(change)]) if (mark !== undefined) void this.stores.clear(mark);
  }

  async noticed(changes: readonly Change[], author = OTHER_WRITER): Promise<void> {
    for await (const slice of inSlices(changes)) {
      const claims = new Map<string, Promise<string | undefined>>();
      const isClaimed = async (mark: string | undefined): Promise<boolean> => {
        if (mark === undefined) return false;
        if (!claims.has(mark)) claims.set(mark, this.stores.get(mark));
        return (await claims.get(mark)) !== undefined;
      };
      await Promise.all(
        slice.map(async (change) => {
          if (!(await isClaimed(sharedMarkOf(change))) && (await this.isFirstToSee(change))) this.log(change, author);
        }),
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

function sharedMarkOf({ before, after }: Change): string | undefined {
  if (before !== undefined || after?.updatedAt === undefined) return undefined;
  return `audited-additions:${after.source}:${after.updatedAt}`;
}
