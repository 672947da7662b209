import type { Http2Session } from "node:http2";
import { setImmediate } from "node:timers/promises";

/** Envoy gives up on a Check after 2 s, so one that is older than this may not be answered in time. */
const STALE_MS = 1500;
const PING_EVERY_MS = 250;
/** Node allows ten unanswered pings. */
const MAX_PINGS = 8;
const MAX_WAITING = 64;
/** Lets the Checks that are already counted be answered before the connection goes. */
const FINISH_WITHIN_MS = 100;

const CHECKS_PER_PAUSE = 64;
/** The ticks of the event loop that it takes to hear from Redis and to write an answer. */
const PAUSE_TICKS = 4;
const SLICE_MS = 20;

type Connection = Pick<Http2Session, "ping" | "destroyed" | "once" | "socket">;
/** Starts a Check, unless it has been reset meanwhile. */
type Start = () => void;

/** Gives a recent time before which no connection that is accepted now was opened. After a freeze, that is long ago. */
export function acceptedSince(): () => number {
  let [previous, latest] = [performance.now(), performance.now()];
  // After a freeze this runs before the waiting connections are accepted, so the latest time would be too late.
  setInterval(() => {
    [previous, latest] = [latest, performance.now()];
  }, PING_EVERY_MS).unref();
  return () => previous;
}

/**
 * Keeps a replica from working on Checks that Envoy has given up on, which would keep it behind for as long as a flood
 * lasts. A ping's answer queues behind the Checks on its connection, so it shows their age with no shared clock.
 *
 * - Checks that follow the answer to a recent ping are fresh, and start.
 * - Any others, as after a freeze, wait for the next answer. By then Envoy's resets have arrived too.
 * - If many wait, the replica cannot catch up by skipping them, since reading a Check costs half as much as deciding it.
 *   It drops the connection, and the whole backlog with it. Envoy sheds those calls, and connects again.
 */
export class Backlog {
  private unansweredPings = 0;
  private readonly afterPing: Start[] = [];
  private readonly afterTick: Start[] = [];
  /** While the socket is paused, when this tick of the event loop stops starting Checks. */
  private sliceEndsAt: number | undefined;
  private opened = 0;
  private isDropping = false;

  constructor(
    private readonly session: Connection,
    /** Every Check that is yet to start was sent after this. */
    private sentAfter: number,
  ) {
    const timer = setInterval(() => this.ping(), PING_EVERY_MS).unref();
    session.once("close", () => clearInterval(timer));
  }

  /** For each Check, when its headers have been read. */
  onOpened(): void {
    if (++this.opened % CHECKS_PER_PAUSE === 0 && this.sliceEndsAt === undefined) void this.pause();
  }

  /** For each Check, when all of it has been read. Calls `start` now, later or never. */
  admit(start: Start): void {
    if (this.isDropping) return;
    const now = performance.now();
    if (now > (this.sliceEndsAt ?? now)) this.afterTick.push(start);
    else if (now - this.sentAfter < STALE_MS) start();
    else if (this.afterPing.length >= MAX_WAITING) this.drop();
    else if (this.afterPing.push(start) === 1) this.ping();
  }

  /**
   * Under a flood Node would read thousands of Checks in each tick, and none would be answered in time. So the socket
   * is left unread until those that it has given are started, a slice in each tick, and have had time to finish.
   */
  private async pause(): Promise<void> {
    this.setReading(false);
    this.sliceEndsAt = performance.now() + SLICE_MS;
    for (let ticksLeft = PAUSE_TICKS; ticksLeft > 0; ticksLeft--) {
      await setImmediate();
      this.sliceEndsAt = performance.now() + SLICE_MS;
      if (this.afterTick.length > 0) ticksLeft = PAUSE_TICKS;
      for (const start of this.afterTick.splice(0)) this.admit(start);
    }
    this.sliceEndsAt = undefined;
    this.setReading(!this.isDropping);
  }

  /** The handle is Node's own business, but nothing else pauses an HTTP/2 connection. Without it this does nothing. */
  private setReading(isReading: boolean): void {
    if (this.session.destroyed) return;
    Reflect.get(this.session.socket, "_handle")?.[isReading ? "readStart" : "readStop"]?.();
  }

  private ping(): void {
    if (this.session.destroyed || this.unansweredPings >= MAX_PINGS) return;
    const sentAt = performance.now();
    this.unansweredPings++;
    this.session.ping((error) => {
      this.unansweredPings--;
      // A session that is closing sends no pings, and must still finish its Checks.
      this.sentAfter = error === null ? sentAt : performance.now();
      for (const start of this.afterPing.splice(0)) this.admit(start);
    });
  }

  private drop(): void {
    this.isDropping = true;
    this.setReading(false);
    // Ending the session would send GOAWAY, and Envoy would send the unread Checks again on its next connection.
    setTimeout(() => this.session.destroyed || this.session.socket.destroySoon(), FINISH_WITHIN_MS);
  }
}
