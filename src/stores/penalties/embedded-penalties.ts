import type { Penalty } from "../../policy/penalty.js";
import type { PenaltyStore, Version } from "./penalty-store.js";

export class EmbeddedPenalties implements PenaltyStore {
  private readonly penalties = new Map<string, Penalty>();
  private edits = 0;

  constructor(readonly now: () => number) {}

  async version(): Promise<Version> {
    return { generation: "embedded", edits: this.edits };
  }

  async all(): Promise<Penalty[]> {
    return [...this.penalties.values()];
  }

  async add(penalties: readonly Penalty[]): Promise<boolean[]> {
    this.edits++;
    return penalties.map((penalty) => {
      const free = !this.inForce(penalty.range);
      if (free) this.penalties.set(penalty.range, penalty);
      return free;
    });
  }

  async put(penalties: readonly Penalty[]): Promise<void> {
    this.edits++;
    for (const penalty of penalties) this.penalties.set(penalty.range, penalty);
  }

  async remove(ranges: readonly string[]): Promise<boolean[]> {
    this.edits++;
    return ranges.map((range) => this.inForce(range) && this.penalties.delete(range));
  }

  async prune(ranges: readonly string[]): Promise<void> {
    for (const range of ranges) if (!this.inForce(range)) this.penalties.delete(range);
  }

  private inForce(range: string): boolean {
    return (this.penalties.get(range)?.expiresAt ?? 0) > this.now();
  }
}
