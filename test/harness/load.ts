import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { atOnce } from "./http.js";
import { waitFor } from "./processes.js";

export const CALLERS = 8;
/** More than any test sends, so that every counted call has a Remaining of its own. */
export const PLENTY = 1_000_000;

/** Calls through Envoy as each Consumer in turn, until it is stopped. */
export class Load {
  /** Each with its Consumer, in the order of their arrival. */
  answers = [];
  running = true;

  constructor(consumers) {
    const agent = new Agent({ keepAlive: true });
    let sent = 0;
    this.finished = atOnce(CALLERS, async () => {
      while (this.running) {
        const consumer = consumers[sent++ % consumers.length];
        const { status, limit, remaining } = await consumer.call({ agent }).catch((error) => ({ status: error.code }));
        this.answers.push({ consumer, status, counted: limit > 0, remaining });
        // Leaves some of the machine to the programs under test.
        await sleep(5);
      }
    }).finally(() => agent.destroy());
    onTestFinished(() => this.stop());
  }

  /** The next `count` answers. */
  async next(count = 100) {
    const from = this.answers.length;
    await waitFor(`${count} answers`, () => this.answers.length >= from + count);
    return this.answers.slice(from, from + count);
  }

  /** Resolves once the calls that it picks are being counted again, which must be within 5 s. */
  resumes(picks = () => true) {
    return waitFor(
      "limiting to resume",
      async () => (await this.next(30)).filter(picks).every(({ counted }) => counted),
      5000,
    );
  }

  async stop() {
    this.running = false;
    await this.finished;
    return this.answers;
  }
}

export const failures = (answers) => answers.filter(({ status }) => status !== 200).map(({ status }) => status);
export const counted = (answers) => answers.filter((answer) => answer.counted);
