import { SECOND } from "../../policy/periods.js";
import type { Change } from "./record-view.js";

/** A change stream can tell of the mirror's own deletion before the announcement of it is read. */
const ANNOUNCED_WITHIN_MS = SECOND.ms;

/**
 * The keys under which the view is ahead of MongoDB: OBP's records that MongoDB has lost, as to a drop or a restore,
 * and changes that were mirrored while it was down. The view keeps its own copies until the mirror has written those
 * keys, or has finished a poll that began afterwards.
 */
export class UnsavedRecords {
  private readonly unsaved = new Set<string>();
  private since = 0;
  /** The last fetch that had begun when a key was last added. Undefined until the state is next read. */
  private lastFetch: number | undefined;

  constructor(private readonly isMirrored: boolean) {}

  get size(): number {
    return this.unsaved.size;
  }

  get areOverdue(): boolean {
    return this.unsaved.size > 0 && performance.now() > this.since + ANNOUNCED_WITHIN_MS;
  }

  has(key: string): boolean {
    return this.unsaved.has(key);
  }

  keys(): Iterable<string> {
    return this.unsaved.keys();
  }

  add(key: string): void {
    if (this.unsaved.size === 0) this.since = performance.now();
    this.unsaved.add(key);
    this.lastFetch = undefined;
  }

  delete(key: string): void {
    this.unsaved.delete(key);
  }

  /** Whether the view keeps its own copy against a difference that the limiter has not announced. */
  holdsAgainst({ key, before, after }: Change): boolean {
    if (this.unsaved.has(key)) return true;
    if (!this.isMirrored || before?.source !== "obp") return false;
    if (after !== undefined && (after.updatedAt ?? 0) >= (before.updatedAt ?? 0)) return false;
    this.add(key);
    return true;
  }

  /** Whether a poll that began after the last key was added has been mirrored, so that MongoDB is right. */
  areSettledBy(fetchNumber: number, mirroredNumber: number): boolean {
    this.lastFetch ??= fetchNumber;
    return this.unsaved.size > 0 && mirroredNumber > this.lastFetch;
  }
}
