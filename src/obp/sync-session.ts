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

const LOGIN = { method: "POST", timeoutMs: 10 * SECOND.ms, maxBytes: 1024 * 1024 };
/** OBP locks an account after a few wrong passwords, so a rejected one is not tried again at once. */
const PAUSE_AFTER_REJECTION_MS = MINUTE.ms;

const directLoginAnswer = z.object({ token: z.string().min(1) });
const oauth2Answer = z.object({ access_token: z.string().min(1), expires_in: z.coerce.number().positive().optional() });

type AnswerLimits = Pick<ObpRequest, "timeoutMs" | "maxBytes">;

interface Token {
  readonly header: readonly [string, string];
  readonly renewAt: number;
}

/** The limiter's own session at OBP, renewed when it expires. */
export class SyncSession {
  private token: Token | undefined;
  private rejection: { readonly error: Error; readonly until: number } | undefined;

  constructor(
    private readonly credential: SyncCredential,
    private readonly obp: ObpClient,
    private readonly now: () => number,
  ) {}

  /** Resolves once there is a token. */
  async open(): Promise<Token> {
    if (this.token !== undefined && this.now() < this.token.renewAt) return this.token;
    if (this.rejection !== undefined && this.now() < this.rejection.until) throw this.rejection.error;
    const { credential } = this;
    this.token = await (credential.kind === "oauth2"
      ? this.clientCredentials(credential)
      : this.directLogin(credential));
    return this.token;
  }

  async get(path: string, limits: AnswerLimits): Promise<ObpResponse> {
    return joined(await this.getChunks(path, limits));
  }

  async getChunks(path: string, limits: AnswerLimits): Promise<ChunkedResponse> {
    const send = async (): Promise<ChunkedResponse> =>
      this.obp.sendForChunks({
        method: "GET",
        path: this.obp.apiPath(path),
        headers: (await this.open()).header,
        ...limits,
      });
    const response = await send();
    if (response.status !== 401) return response;
    this.token = undefined;
    return send();
  }

  private async directLogin(credential: SyncCredential & { kind: "direct_login" }): Promise<Token> {
    const { username, password, consumerKey } = credential;
    const headers = ["DirectLogin", `username="${username}",password="${password}",consumer_key="${consumerKey}"`];
    const response = await this.obp.send({ ...LOGIN, path: "/my/logins/direct", headers: headers.map(asHeaderBytes) });
    const { token } = this.read(response, directLoginAnswer, "Direct Login with obp.sync.username");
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

/** The status and the error's code. The rest of the body may quote a credential. */
export function describeAnswer({ status, body }: ObpResponse): string {
  const code = /OBP-\d{5}|invalid_\w+|unauthorized_client/.exec(body.toString("utf8", 0, 1000))?.[0];
  return code === undefined ? `status ${status}` : `status ${status}, ${code}`;
}
