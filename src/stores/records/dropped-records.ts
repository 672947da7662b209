import { REFILL_MS } from "../mongo.js";

/**
 * The keys of records that went with their collection, and that no mirror can put back. A restore drops the collection
 * before it fills it, so the view keeps them for a while.
 */
export class DroppedRecords {
  private readonly held = new Set<string>();
  private collectionId: string | undefined;
  private holdUntil = Number.NEGATIVE_INFINITY;

  constructor(private readonly now: () => number = () => performance.now()) {}

  get knowsCollection(): boolean {
    return this.collectionId !== undefined;
  }

  /** Whether some are held whose time is up. */
  get areOverdue(): boolean {
    return this.held.size > 0 && this.now() >= this.holdUntil;
  }

  /** MongoDB gives a collection a new UUID each time that it is made. Undefined: there is no collection. */
  noteCollection(id: string | undefined): void {
    if (this.collectionId !== undefined && id !== this.collectionId) this.holdUntil = this.now() + REFILL_MS;
    this.collectionId = id;
  }

  /** For a record that MongoDB lacks. Says whether the view keeps it. */
  hold(key: string): boolean {
    if (this.now() < this.holdUntil) this.held.add(key);
    else this.held.delete(key);
    return this.held.has(key);
  }

  has(key: string): boolean {
    return this.held.has(key);
  }

  delete(key: string): void {
    this.held.delete(key);
  }
}
