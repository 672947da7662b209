import type { OverrideSource } from "../../policy/consumer-plans.js";
import type { StoredOverride } from "./stored-override.js";

const NONE: readonly StoredOverride[] = [];

/** One that is added has no `before`, and one that is removed no `after`. */
export interface OverrideChange {
  readonly id: string;
  readonly before?: StoredOverride | undefined;
  readonly after?: StoredOverride | undefined;
}

/** Every override, in memory. */
export class OverrideView implements OverrideSource {
  private readonly byId = new Map<string, StoredOverride>();
  private readonly byConsumer = new Map<string, readonly StoredOverride[]>();

  of(consumerId: string): readonly StoredOverride[] {
    return this.byConsumer.get(consumerId) ?? NONE;
  }

  get(id: string): StoredOverride | undefined {
    return this.byId.get(id);
  }

  all(): StoredOverride[] {
    return [...this.byId.values()];
  }

  apply(changes: Iterable<OverrideChange>): void {
    for (const { id, after } of changes) {
      const old = this.byId.get(id);
      if (old !== undefined) {
        const others = this.of(old.consumerId).filter((override) => override !== old);
        if (others.length === 0) this.byConsumer.delete(old.consumerId);
        else this.byConsumer.set(old.consumerId, others);
        this.byId.delete(id);
      }
      if (after !== undefined) {
        this.byId.set(id, after);
        this.byConsumer.set(after.consumerId, [...this.of(after.consumerId), after]);
      }
    }
  }

  clearEnded(now: number): void {
    for (const { id, until } of this.byId.values()) if (until <= now) this.apply([{ id }]);
  }
}
