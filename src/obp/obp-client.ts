import { Pool } from "undici";
import type { Mapping } from "../base/json.js";
import { isMapping, parseJson } from "../base/json.js";
import { underPathZero } from "../request/routes/spellings.js";

export type HeaderLines = readonly (readonly [name: string, value: string])[];

export interface ObpRequest {
  readonly method: string;
  readonly path: string;
  /** Alternating names and values. Names keep their letter case, on which OBP depends. A character is a byte. */
  readonly headers: readonly string[];
  readonly body?: string | Buffer | undefined;
  /** For the whole exchange. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
  /** Takes the body of a 200 as it arrives, which is then not kept. */
  readonly onChunk?: (chunk: Buffer) => Promise<void>;
}

export interface ObpResponse {
  readonly status: number;
  readonly headers: HeaderLines;
  readonly body: Buffer;
}

/** For a body that may be too large to copy lightly. */
export interface ChunkedResponse extends Omit<ObpResponse, "body"> {
  readonly chunks: readonly Buffer[];
}

export function joined({ status, headers, chunks }: ChunkedResponse): ObpResponse {
  return { status, headers, body: Buffer.concat(chunks) };
}

export function jsonOf({ body }: ObpResponse): Mapping {
  const json = parseJson(body.toString());
  if (!isMapping(json)) throw new Error("OBP's answer is not a JSON object");
  return json;
}

/** Text as its UTF-8 bytes, which is what Envoy sends OBP. */
export function asHeaderBytes(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** From alternating names and values. */
export function linesOf(raw: readonly string[]): HeaderLines {
  return raw.flatMap((name, at) => (at % 2 === 0 ? [[name, raw[at + 1] ?? ""] as const] : []));
}

/** The first line wins, as in OBP. */
export function firstHeader({ headers }: { readonly headers: HeaderLines }, name: string): string | undefined {
  return headers.find(([other]) => other.toLowerCase() === name.toLowerCase())?.[1];
}

/** Talks to one origin and follows no redirect, so a credential goes nowhere else. */
export class ObpClient {
  private readonly pool: Pool;

  /** `authorities` replace Node's own. */
  constructor(
    readonly origin: string,
    private readonly authorities: string[] | undefined,
    private readonly pathZero = "obp",
  ) {
    this.pool = new Pool(origin, { connect: { ca: authorities } });
  }

  /** Where this OBP serves a path that starts with /obp/. */
  apiPath(path: string): string {
    return underPathZero(path, this.pathZero);
  }

  /** One request to an identity provider, which is trusted as OBP is. */
  sendElsewhere(url: string, request: Omit<ObpRequest, "path">): Promise<ObpResponse> {
    const { origin, pathname, search } = new URL(url);
    const other = new ObpClient(origin, this.authorities);
    return other.send({ ...request, path: pathname + search }).finally(() => other.close());
  }

  async send(request: ObpRequest): Promise<ObpResponse> {
    return joined(await this.sendForChunks(request));
  }

  async sendForChunks({
    method,
    path,
    headers,
    body,
    timeoutMs,
    maxBytes,
    onChunk,
  }: ObpRequest): Promise<ChunkedResponse> {
    const response = await this.pool.request({
      method,
      path,
      headers: [...headers],
      responseHeaders: "raw",
      body: body ?? null,
      signal: AbortSignal.timeout(timeoutMs),
    });
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`the answer from ${this.origin} is longer than ${maxBytes} bytes`);
      if (onChunk !== undefined && response.statusCode === 200) await onChunk(chunk);
      else chunks.push(chunk);
    }
    return {
      status: response.statusCode,
      headers: linesOf(response.headers as unknown as string[]),
      chunks,
    };
  }

  close(): Promise<void> {
    return this.pool.destroy();
  }
}
