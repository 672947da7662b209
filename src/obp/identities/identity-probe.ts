import type { Logger } from "pino";
import { withDeadline } from "../../base/deadline.js";
import { ObpCannotName, ObpNotPrepared } from "../generations.js";
import type { SyncSession } from "../sync-session.js";
import type { IdentityEndpoint } from "./identity-endpoint.js";

/** An OBP that is down or slow must not hold up a start: the fleet's known credentials can be limited without it. */
const TIMEOUT_MS = 2000;

/** Finds out, at start-up, whether OBP can say who is calling. */
export class IdentityProbe {
  /** Set while OBP is known to be too old or not prepared. */
  private cannotName: ObpCannotName | undefined;
  private hasWaited = false;
  private hasPassed = false;
  private asking: Promise<void> | undefined;

  constructor(
    private readonly endpoint: IdentityEndpoint,
    private readonly session: SyncSession | undefined,
    private readonly log: Logger,
  ) {}

  /** Undefined when there is nothing to wait for. */
  waitingFor(): string | undefined {
    return this.cannotName?.message ?? (this.hasWaited ? undefined : "OBP's identity endpoint is being checked");
  }

  async run(): Promise<void> {
    if (this.hasPassed) return;
    // An answer that comes after the deadline still counts.
    this.asking ??= this.ask().finally(() => {
      this.asking = undefined;
    });
    await withDeadline(this.asking, TIMEOUT_MS, () => undefined);
    this.hasWaited = true;
  }

  private async ask(): Promise<void> {
    try {
      await this.endpoint.probe();
      if (this.session !== undefined) await this.endpoint.generation.requirePrepared(this.session);
      this.cannotName = undefined;
      this.hasPassed = true;
    } catch (error) {
      if (!(error instanceof ObpCannotName)) return;
      // One that is too old has been logged already, as an outage.
      if (error instanceof ObpNotPrepared && !(this.cannotName instanceof ObpNotPrepared))
        this.log.error({ event: "obp_not_prepared" }, error.message);
      this.cannotName = error;
    }
  }
}
