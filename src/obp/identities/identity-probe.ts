import { withDeadline } from "../../base/deadline.js";
import { ObpTooOld } from "../generations.js";
import type { IdentityEndpoint } from "./identity-endpoint.js";

/** An OBP that is down or slow must not hold up a start: the fleet's known credentials can be limited without it. */
const TIMEOUT_MS = 2000;

/** Finds out, at start-up, whether OBP has the identity endpoint. */
export class IdentityProbe {
  /** Undefined once there is nothing to wait for. */
  waitingFor: string | undefined = "OBP's identity endpoint is being checked";
  private wasMissing = false;

  constructor(private readonly endpoint: IdentityEndpoint) {}

  async run(): Promise<void> {
    if (this.waitingFor === undefined) return;
    const failure = await withDeadline(
      this.endpoint.probe().catch((error: unknown) => error),
      TIMEOUT_MS,
      () => new Error("no answer"),
    );
    if (failure instanceof ObpTooOld) {
      this.wasMissing = true;
      this.waitingFor = failure.message;
    } else if (failure === undefined || !this.wasMissing) {
      this.waitingFor = undefined;
    }
  }
}
