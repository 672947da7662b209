import { createHmac, randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { unescape as percentDecoded } from "node:querystring";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { Agent, request } from "undici";
import { withDeadline } from "../base/deadline.js";
import { causeOf } from "../base/outage.js";
import { PACKAGE } from "../base/package.js";
import { SECOND } from "../policy/periods.js";

export interface WebhookTarget {
  readonly url: string;
  readonly secret: string;
}

export type WebhookEvent = Readonly<Record<string, unknown>>;

const RETRY_AFTER_MS = [1, 5, 30, 120, 600, 1800].map((seconds) => seconds * SECOND.ms);
const ANSWER_WITHIN_MS = 10 * SECOND.ms;
const CLOSE_WITHIN_MS = 3 * SECOND.ms;
const MAX_WAITING = 10_000;
const AT_ONCE = 4;

/** Posts events as signed JSON, in the background. The target is read anew for each attempt. */
export class Webhook {
  private readonly agent = new Agent();
  private readonly limit = pLimit(AT_ONCE);
  private readonly waiting = new Set<Promise<void>>();
  private readonly closing = new AbortController();

  constructor(
    private readonly target: () => WebhookTarget | undefined,
    private readonly onResult: (result: "delivered" | "failed") => void,
    private readonly log: Logger,
    private readonly retryAfterMs: readonly number[] = RETRY_AFTER_MS,
  ) {
    setMaxListeners(MAX_WAITING, this.closing.signal);
  }

  send(event: WebhookEvent): void {
    if (this.target() === undefined) return;
    if (this.waiting.size >= MAX_WAITING) {
      this.gaveUp(event, `${MAX_WAITING} others are waiting`);
      return;
    }
    const delivery = this.deliver(event).finally(() => this.waiting.delete(delivery));
    this.waiting.add(delivery);
  }

  /** One attempt. Rejects with a cause that holds neither the URL's path nor its password. */
  async post(event: WebhookEvent, id: string = randomUUID()): Promise<void> {
    const target = this.target();
    if (target === undefined) throw new Error("notify.webhook_url is not set");
    const body = JSON.stringify(event);
    const timestamp = `${Math.floor(Date.now() / SECOND.ms)}`;
    const signature = createHmac("sha256", target.secret).update(`${id}.${timestamp}.${body}`).digest("base64");
    const { origin, pathname, search, username, password } = new URL(target.url);
    const login = Buffer.from(percentDecoded(`${username}:${password}`)).toString("base64");
    const response = await request(origin + pathname + search, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        "user-agent": `obp-limiter/${PACKAGE.version}`,
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": `v1,${signature}`,
        ...((username || password) && { authorization: `Basic ${login}` }),
      },
      body,
      dispatcher: this.agent,
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    });
    await response.body.dump().catch(() => undefined);
    const { statusCode } = response;
    if (statusCode >= 400) throw new Error(`the receiver answered ${statusCode}`);
    if (statusCode >= 300) throw new Error(`the receiver answered ${statusCode}, and no redirect is followed`);
  }

  /** Gives each waiting event one last attempt. */
  async close(): Promise<void> {
    this.closing.abort();
    await withDeadline<unknown>(Promise.all(this.waiting), CLOSE_WITHIN_MS, () => undefined);
    await this.agent.destroy(new Error("the replica is stopping"));
    await Promise.all(this.waiting);
  }

  private async deliver(event: WebhookEvent): Promise<void> {
    const id = randomUUID();
    const { signal } = this.closing;
    for (const pauseMs of [...this.retryAfterMs, undefined]) {
      try {
        await this.limit(() => this.post(event, id));
        this.onResult("delivered");
        return;
      } catch (error) {
        if (pauseMs === undefined || signal.aborted) return this.gaveUp(event, causeOf(error));
        await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
      }
    }
  }

  private gaveUp({ text }: WebhookEvent, cause: string): void {
    this.onResult("failed");
    this.log.error({ event: "webhook_failed", warning: text }, `a warning was not delivered: ${cause}`);
  }
}
