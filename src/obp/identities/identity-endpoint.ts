import { parseJson, stringField } from "../../base/json.js";
import type { Outage } from "../../base/outage.js";
import { causeOf } from "../../base/outage.js";
import type { Identity } from "../../policy/identity.js";
import { UNNAMED } from "../../policy/identity.js";
import type { Generation, ObpGeneration } from "../generations.js";
import type { ObpClient, ObpResponse } from "../obp-client.js";
import { asHeaderBytes } from "../obp-client.js";
import type { SyncSession } from "../sync-session.js";
import { describeAnswer } from "../sync-session.js";
import type { ConsumerNames } from "./consumer-names.js";

const ANSWER_LIMITS = { timeoutMs: 10_000, maxBytes: 128 * 1024 };
const MISSING_ROLE = "OBP-20006";
const NO_SUCH_PATH = "OBP-10404";
/** OBP's codes for its own failures, which it sends with any status. */
const OWN_FAILURE = /^OBP-50\d{3}/;

export type Answer = Extract<Identity, { kind: "consumer" | "unnamed" | "failed" }>;

/** OBP is the authority on who a credential belongs to. */
export class IdentityEndpoint {
  private rejectsEveryone = false;
  private control: Promise<boolean> | undefined;

  constructor(
    private readonly obp: ObpClient,
    readonly generation: ObpGeneration,
    private readonly session: SyncSession | undefined,
    readonly outage: Outage,
    private readonly names: ConsumerNames,
    private readonly onLookUp: (result: Answer["kind"] | "unknown") => void,
  ) {}

  /** Undefined when OBP gives no answer that we understand. */
  async lookUp(headers: readonly string[], address: string | undefined): Promise<Answer | undefined> {
    const forwarded = address === undefined ? headers : [...headers, "X-Forwarded-For", address];
    const answer = await this.ask(forwarded.map(asHeaderBytes)).catch(
      (error: unknown) => void this.outage.began(error),
    );
    // A rejection may be OBP's own failure, so it ends no outage that the control call found.
    if (answer !== undefined && (answer.kind !== "failed" || !this.rejectsEveryone)) this.recovered();
    this.onLookUp(answer?.kind ?? "unknown");
    return answer;
  }

  /** Rejects with the cause unless OBP has an identity endpoint, and answers. */
  async probe(): Promise<void> {
    await this.generation.detect().catch((error: unknown) => {
      this.outage.began(error);
      throw error;
    });
    if (!this.rejectsEveryone) this.outage.ended();
  }

  /**
   * OBP answers a database error as it does a bad token, so this tries a credential that should be good: the limiter's
   * own. Without one there is nothing to try. Single-flight.
   */
  acceptsGoodCredentials(): Promise<boolean> {
    this.control ??= this.tryOwnCredential().finally(() => {
      this.control = undefined;
    });
    return this.control;
  }

  private async tryOwnCredential(): Promise<boolean> {
    if (this.session === undefined) return true;
    try {
      const generation = await this.generation.get();
      const response = await this.session.get(generation.identityPath, ANSWER_LIMITS);
      if (this.understand(response, generation).kind === "failed") throw new Error(describeAnswer(response));
      this.recovered();
    } catch (error) {
      this.rejectsEveryone = true;
      this.outage.began(`it rejects credentials that were good, the limiter's own too (${causeOf(error)})`);
    }
    return !this.rejectsEveryone;
  }

  private recovered(): void {
    this.rejectsEveryone = false;
    this.outage.ended();
  }

  private async ask(headers: readonly string[]): Promise<Answer> {
    const send = ({ identityPath }: Generation): Promise<ObpResponse> =>
      this.obp.send({ method: "GET", path: this.obp.apiPath(identityPath), headers, ...ANSWER_LIMITS });
    const generation = await this.generation.get();
    const response = await send(generation);
    if (response.status !== 404) return this.understand(response, generation);
    // OBP may have been rolled back to an older generation.
    const now = await this.generation.detect();
    return this.understand(now === generation ? response : await send(now), now);
  }

  private understand({ status, body: bytes }: ObpResponse, generation: Generation): Answer {
    const body = bytes.toString();
    const json = parseJson(body);
    const message = stringField(json, "message") ?? "";
    if (status === 403 && generation.namingScope !== undefined && message.startsWith(MISSING_ROLE)) return UNNAMED;
    const rejected =
      [400, 401, 403].includes(status) ||
      (status === 404 && /^OBP-/.test(message) && !message.startsWith(NO_SUCH_PATH));
    if (rejected && !OWN_FAILURE.test(message)) return { kind: "failed", status, body };
    const request = `GET ${this.obp.apiPath(generation.identityPath)}`;
    if (status !== 200) throw new Error(`${request} answered ${status}`);
    const consumerId = stringField(json, "consumer_id");
    if (!consumerId) throw new Error(`${request} answered 200 without a consumer_id`);
    const name = stringField(json, generation.nameField);
    if (name) void this.names.note(name, consumerId);
    return { kind: "consumer", consumerId };
  }
}
