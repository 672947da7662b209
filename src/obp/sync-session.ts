import { z } from "zod";
import { parseJson } from "../base/json.js";
import type { SyncCredential } from "../config/requirements.js";
import { MINUTE, SECOND } from "../policy/periods.js";
import {
  asHeaderBytes,
  type ChunkedResponse,
  joined,
  type ObpClient,
  type ObpRequest,
  type ObpResponse,
} from "./obp-client.js";

/** For an answer that is not a long list. */
export const SMALL_ANSWER = { timeoutMs: 10 * SECOND.ms, maxBytes: 1024 * 1024 };

const LOGIN = { method: "POST", ...SMALL_ANSWER };
/** OBP locks an account after a few wrong passwords, so a rejected one is not tried again at once. */
const PAUSE_AFTER_REJECTION_MS = MINUTE.ms;

/** What v6 says of a Direct Login token that has expired, with status 400. */
const BAD_TOKEN = "OBP-20003";

const directLoginAnswer = z.object({ token: z.string().min(1) });
const oauth2Answer = z.object({ access_token: z.string().min(1), expires_in: z.coerce.number().positive().optional() });

type AnswerLimits = Pick<ObpRequest, "timeoutMs" | "maxBytes" | "onChunk">;

/** An operator may bring a token of their own, as the value of an Authorization header. */
export type Credential = SyncCredential | { readonly kind: "authorization"; readonly value: string };

interface Token {
  readonly header: readonly [string, string];
  readonly renewAt: number;
}

/** The limiter's own session at OBP, renewed when it expires. */
export class SyncSession {
  private token: Token | undefined;
  private loggingIn: Promise<Token> | undefined;
  private rejection: { readonly error: Error; readonly until: number } | undefined;

  constructor(
    private readonly credential: Credential,
    private readonly obp: ObpClient,
    private readonly now: () => number,
    /** For messages: whose credential it is, and where it was set. */
    private readonly owner = { user: "the sync user", setting: "obp.sync.username" },
  ) {}

  /** Resolves once there is a token. */
  async open(): Promise<Token> {
    return this.token !== undefined && this.now() < this.token.renewAt ? this.token : this.renew();
  }

  async get(path: string, limits: AnswerLimits = SMALL_ANSWER): Promise<ObpResponse> {
    return joined(await this.getChunks(path, limits));
  }

  getChunks(path: string, limits: AnswerLimits): Promise<ChunkedResponse> {
    return this.send({ method: "GET", path, headers: [], ...limits });
  }

  async post(path: string, json: object): Promise<ObpResponse> {
    const headers = ["Content-Type", "application/json"];
    return joined(await this.send({ method: "POST", path, headers, body: JSON.stringify(json), ...SMALL_ANSWER }));
  }

  /** What to do about a 403. OBP judges an application's own token by its Consumer's Scopes. */
  howToGrant(...roles: readonly string[]): string {
    const what = this.credential.kind === "oauth2" ? "the sync Consumer the Scope" : `${this.owner.user} the Role`;
    return `grant ${what}${roles.length > 1 ? "s" : ""} ${roles.join(" and ")}`;
  }

  private async send(request: ObpRequest): Promise<ChunkedResponse> {
    const path = this.obp.apiPath(request.path);
    const sendWith = ({ header }: Token): Promise<ChunkedResponse> =>
      this.obp.sendForChunks({ ...request, path, headers: [...header, ...request.headers] });
    const token = await this.open();
    const response = await sendWith(token);
    if (!refusesToken(response)) return response;
    // Another call may have renewed it meanwhile.
    return sendWith(await (this.token === token ? this.renew() : this.open()));
  }

  /** Single-flight. A login that fails leaves the old token, since OBP also refuses good ones while it is failing. */
  private renew(): Promise<Token> {
    this.loggingIn ??= this.logIn().finally(() => {
      this.loggingIn = undefined;
    });
    return this.loggingIn;
  }

  private async logIn(): Promise<Token> {
    if (this.rejection !== undefined && this.now() < this.rejection.until) throw this.rejection.error;
    const { credential } = this;
    if (credential.kind === "oauth2") this.token = await this.clientCredentials(credential);
    else if (credential.kind === "direct_login") this.token = await this.directLogin(credential);
    else this.token = { header: ["Authorization", credential.value], renewAt: Number.POSITIVE_INFINITY };
    return this.token;
  }

  private async directLogin(credential: SyncCredential & { kind: "direct_login" }): Promise<Token> {
    const { username, password, consumerKey } = credential;
    const headers = ["DirectLogin", `username="${username}",password="${password}",consumer_key="${consumerKey}"`];
    const response = await this.obp.send({ ...LOGIN, path: "/my/logins/direct", headers: headers.map(asHeaderBytes) });
    const { token } = this.read(response, directLoginAnswer, `Direct Login with ${this.owner.setting}`);
    return { header: ["DirectLogin", `token=${token}`], renewAt: Number.POSITIVE_INFINITY };
  }

  private async clientCredentials(credential: SyncCredential & { kind: "oauth2" }): Promise<Token> {
    const basic = btoa(`${encodeURIComponent(credential.clientId)}:${encodeURIComponent(credential.clientSecret)}`);
    const response = await this.obp.sendElsewhere(credential.tokenUrl, {
      ...LOGIN,
      headers: ["Authorization", `Basic ${basic}`, "Content-Type", "application/x-www-form-urlencoded"],
      body: "grant_type=client_credentials",
    });
    const answer = this.read(response, oauth2Answer, "obp.sync.token_url");
    const lifeMs = (answer.expires_in ?? Number.POSITIVE_INFINITY) * SECOND.ms;
    return { header: ["Authorization", `Bearer ${answer.access_token}`], renewAt: this.now() + lifeMs * 0.9 };
  }

  private read<T>(response: ObpResponse, shape: z.ZodType<T>, what: string): T {
    const answer = response.status < 300 ? shape.safeParse(parseJson(response.body.toString())).data : undefined;
    if (answer !== undefined) return answer;
    const error = new Error(`${what} gave no token: ${describeAnswer(response)}`);
    if ([400, 401, 403].includes(response.status)) {
      this.rejection = { error, until: this.now() + PAUSE_AFTER_REJECTION_MS };
    }
    throw error;
  }
}

function refusesToken(response: ChunkedResponse): boolean {
  return response.status === 401 || (response.status === 400 && describeAnswer(joined(response)).endsWith(BAD_TOKEN));
}

/** The status and the error's code. The rest of the body may quote a credential. */
export function describeAnswer({ status, body }: ObpResponse): string {
  const code = /OBP-\d{5}|invalid_\w+|unauthorized_client/.exec(body.toString("utf8", 0, 1000))?.[0];
  return code === undefined ? `status ${status}` : `status ${status}, ${code}`;
}
