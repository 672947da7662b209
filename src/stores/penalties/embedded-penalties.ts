import type { Penalty } from "../../policy/penalty.js";
import type { PenaltyStore } from "./penalty-view.js";

export class EmbeddedPenalties implements PenaltyStore {
  private readonly penalties = new Map<string, Penalty>();
  private edits = 0;

  async revision(): Promise<string> {
    return String(this.edits);
  }

  async all(): Promise<Penalty[]> {
    return [...this.penalties.values()];
  }

  async add(penalties: readonly Penalty[], now: number): Promise<boolean[]> {
    this.edits++;
    return penalties.map((penalty) => {
      const free = !this.inForce(penalty.range, now);
      if (free) this.penalties.set(penalty.range, penalty);
      return free;
    });
  }

  async remove(ranges: readonly string[], now: number): Promise<boolean[]> {
    this.edits++;
    return ranges.map((range) => this.inForce(range, now) && this.penalties.delete(range));
  }

  async prune(ranges: readonly string[], now: number): Promise<void> {
    for (const range of ranges) if (!this.inForce(range, now)) this.penalties.delete(range);
  }

  private inForce(range: string, now: number): boolean {
    return (this.penalties.get(range)?.expiresAt ?? 0) > now;
  }
}
