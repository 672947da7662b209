import type { Outage } from "../../base/outage.js";
import { type OverrideChange, OverrideView } from "./override-view.js";

/** Where overrides are kept. A store that cannot answer rejects, and its view stays as it was. */
export interface OverrideStore {
  readonly view: OverrideView;
  /** Absent when the overrides live in this process alone. */
  readonly outage: Outage | undefined;
  /** Why a replica is not ready to enforce them. */
  waitingFor(): string | undefined;
  /** Whether the view has ever been up to date. */
  readonly hasLoaded: boolean;
  /** Whether the view keeps this override only in case a restore brings it back. */
  isDropped(id: string): boolean;
  /** Brings the view up to date. */
  refresh(): Promise<void>;
  /** In order. Resolves once the view shows the changes. */
  write(changes: readonly OverrideChange[]): Promise<void>;
}

/** Without MongoDB, the view itself holds them. */
export function embeddedOverrides(now: () => number): OverrideStore {
  const view = new OverrideView();
  return {
    view,
    outage: undefined,
    hasLoaded: true,
    waitingFor: () => undefined,
    isDropped: () => false,
    refresh: async () => view.clearEnded(now()),
    write: async (changes) => view.apply(changes),
  };
}
