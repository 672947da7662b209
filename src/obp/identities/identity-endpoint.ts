import { parseJson, stringField } from "../../base/json.js";
import type { Outage } from "../../base/outage.js";
import type { Identity } from "../../policy/identity.js";
import { asHeaderBytes, type ObpClient } from "../obp-client.js";
import type { ConsumerNames } from "./consumer-names.js";

export const IDENTITY_PATH = "/obp/v7.0.0/consumers/current/identity";

const TIMEOUT_MS = 10_000;
const MAX_ANSWER_BYTES = 128 * 1024;
const REJECTED = [400, 401, 403];

export type Answer = Extract<Identity, { kind: "consumer" | "failed" }>;

export class ObpTooOld extends Error {
  constructor(origin: string) {
    super(
      `${origin} answers 404 to GET ${IDENTITY_PATH}. The limiter needs that identity endpoint: ` +
        "this OBP is too old, has v7.0.0 disabled, or is not at obp.url",
    );
  }
}

/** OBP is the authority on who a credential belongs to. */
export class IdentityEndpoint {
  constructor(
    private readonly obp: ObpClient,
    readonly outage: Outage,
    private readonly names: ConsumerNames,
    private readonly onLookUp: (result: Answer["kind"] | "unknown") => void,
  ) {}

  /** Undefined when OBP gives no answer that we understand. */
  async lookUp(headers: readonly string[], address: string | undefined): Promise<Answer | undefined> {
    const forwarded = address === undefined ? headers : [...headers, "X-Forwarded-For", address];
    const answer = await this.ask(forwarded).catch(() => undefined);
    this.onLookUp(answer?.kind ?? "unknown");
    return answer;
  }

  /** Rejects with the cause unless the endpoint answers. */
  async probe(): Promise<void> {
    await this.ask([]);
  }

  private async ask(headers: readonly string[]): Promise<Answer> {
    try {
      const { status, body } = await this.obp.send({
        method: "GET",
        path: IDENTITY_PATH,
        headers: headers.map(asHeaderBytes),
        timeoutMs: TIMEOUT_MS,
        maxBytes: MAX_ANSWER_BYTES,
      });
      const answer = this.understand(status, body.toString());
      this.outage.ended();
      return answer;
    } catch (error) {
      this.outage.began(error);
      throw error;
    }
  }

  private understand(status: number, body: string): Answer {
    if (REJECTED.includes(status)) return { kind: "failed", status, body };
    if (status === 404) throw new ObpTooOld(this.obp.origin);
    if (status !== 200) throw new Error(`GET ${IDENTITY_PATH} answered ${status}`);
    const json = parseJson(body);
    const consumerId = stringField(json, "consumer_id");
    if (!consumerId) throw new Error(`GET ${IDENTITY_PATH} answered 200 without a consumer_id`);
    const name = stringField(json, "consumer_name");
    if (name) void this.names.note(name, consumerId);
    return { kind: "consumer", consumerId };
  }
}
