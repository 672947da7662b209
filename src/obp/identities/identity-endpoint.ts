import { parseJson, stringField } from "../../base/json.js";
import type { Outage } from "../../base/outage.js";
import { causeOf } from "../../base/outage.js";
import { TOO_LONG } from "../../policy/identification.js";
import type { Identity } from "../../policy/identity.js";
import { UNNAMED } from "../../policy/identity.js";
import type { Generation, ObpGeneration } from "../generations.js";
import type { ObpClient, ObpResponse } from "../obp-client.js";
import { asHeaderBytes } from "../obp-client.js";
import type { SyncSession } from "../sync-session.js";
import { describeAnswer } from "../sync-session.js";
import { CertificateHolders } from "./certificate-holders.js";
import type { ConsumerNames } from "./consumer-names.js";

const ANSWER_LIMITS = { timeoutMs: 10_000, maxBytes: 128 * 1024 };
const REJECTED = [400, 401, 403];
const MISSING_ROLE = "OBP-20006";
const NO_SUCH_PATH = "OBP-10404";
/** A rejection that names its cause. OBP-50xxx is an error inside OBP, and a failed query has no code at all. */
const NAMES_CAUSE = /^OBP-(?!50)\d{5}/;
const CONTROL_VALID_MS = 1000;
/** What Tomcat, older Jetty and other servers answer to long headers. None has a limit as low as this length. */
const LONG_HEADERS = { statuses: [400, 413, 431], minLength: 4000 };
const TOO_LONG_BODY = JSON.stringify({ code: TOO_LONG, message: "The credential headers are too long for OBP." });

export type Answer = Extract<Identity, { kind: "consumer" | "unnamed" | "failed" }>;

/** Asks OBP who a credential belongs to, and tells OBP's own failures from bad credentials. */
export class IdentityEndpoint {
  private rejectsEveryone = false;
  private control: { readonly result: Promise<boolean>; validUntil: number } | undefined;
  private readonly holders: CertificateHolders | undefined;

  constructor(
    private readonly obp: ObpClient,
    readonly generation: ObpGeneration,
    private readonly session: SyncSession | undefined,
    readonly outage: Outage,
    private readonly names: ConsumerNames,
    private readonly onLookUp: (result: Answer["kind"] | "unknown") => void,
  ) {
    this.holders = session && new CertificateHolders(session, () => performance.now());
  }

  /** Undefined when OBP gives no answer that we understand. */
  async lookUp(headers: readonly string[], address: string | undefined): Promise<Answer | undefined> {
    const answer = await this.ask(headers, address).catch((error: unknown) => void this.outage.began(error));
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
   * OBP can answer a database error as it does a bad token, so this tries a credential that should be good: the
   * limiter's own. Undefined when there is none. OBP is asked at most once a second.
   */
  async acceptsGoodCredentials(): Promise<boolean | undefined> {
    if (this.session === undefined) return undefined;
    if (this.control !== undefined && performance.now() < this.control.validUntil) return this.control.result;
    const control = { result: this.tryOwnCredential(this.session), validUntil: Number.POSITIVE_INFINITY };
    this.control = control;
    const accepts = await control.result;
    control.validUntil = performance.now() + CONTROL_VALID_MS;
    return accepts;
  }

  private async tryOwnCredential(session: SyncSession): Promise<boolean> {
    try {
      const generation = await this.generation.get();
      const response = await session.get(generation.identityPath, ANSWER_LIMITS);
      if (this.understand(response, generation) === undefined) throw new Error(describeAnswer(response));
      this.recovered();
    } catch (error) {
      this.rejectsEveryone = true;
      this.outage.began(`it rejects even the limiter's own credential (${causeOf(error)})`);
    }
    return !this.rejectsEveryone;
  }

  private recovered(): void {
    this.rejectsEveryone = false;
    this.outage.ended();
  }

  private async ask(credential: readonly string[], address: string | undefined): Promise<Answer> {
    const headers = [...credential, ...(address === undefined ? [] : ["X-Forwarded-For", address])].map(asHeaderBytes);
    const send = ({ identityPath }: Generation): Promise<ObpResponse> =>
      this.obp.send({ method: "GET", path: this.obp.apiPath(identityPath), headers, ...ANSWER_LIMITS });
    let generation = await this.generation.get();
    const holder = generation.namesByCertificate ? undefined : await this.holders?.of(credential);
    if (holder !== undefined) return this.named(holder.consumerId, holder.name);
    let response = await send(generation);
    // OBP may have been rolled back to an older generation.
    if (response.status === 404 && generation !== (await this.generation.detect())) {
      generation = await this.generation.get();
      response = await send(generation);
    }
    if (wasTooLong(headers, response)) return { kind: "failed", status: TOO_LONG, body: TOO_LONG_BODY };
    return this.understand(response, generation) ?? this.rejection(response, generation);
  }

  /** Undefined unless OBP accepted the credential. */
  private understand({ status, body }: ObpResponse, generation: Generation): Answer | undefined {
    if (status === 403 && generation.namingScope !== undefined && messageIn(body)?.startsWith(MISSING_ROLE))
      return UNNAMED;
    if (status !== 200) return undefined;
    const json = parseJson(body.toString());
    const consumerId = stringField(json, "consumer_id");
    if (!consumerId) throw new Error(`GET ${generation.identityPath} answered 200 without a consumer_id`);
    return this.named(consumerId, stringField(json, generation.nameField));
  }

  private named(consumerId: string, name: string | undefined): Answer {
    if (name) void this.names.note(name, consumerId);
    return { kind: "consumer", consumerId };
  }

  /** Throws unless the credential is to blame. A malformed one can get a 500, and a failed query a 400. */
  private async rejection({ status, body }: ObpResponse, generation: Generation): Promise<Answer> {
    const message = messageIn(body);
    const isClear = REJECTED.includes(status) && (message === undefined || NAMES_CAUSE.test(message));
    const mayBeRejection =
      message !== undefined && [...REJECTED, 404, 500].includes(status) && !message.startsWith(NO_SUCH_PATH);
    if (isClear || (mayBeRejection && (await this.acceptsGoodCredentials())))
      return { kind: "failed", status, body: body.toString() };
    throw new Error(`GET ${this.obp.apiPath(generation.identityPath)} answered ${status}`);
  }
}

/** Such an answer comes from the server that OBP runs in, so it has no message of OBP's. */
function wasTooLong(headers: readonly string[], { status, body }: ObpResponse): boolean {
  const { statuses, minLength } = LONG_HEADERS;
  return statuses.includes(status) && headers.join("").length >= minLength && !messageIn(body)?.startsWith("OBP-");
}

function messageIn(body: Buffer): string | undefined {
  return stringField(parseJson(body.toString()), "message");
}
