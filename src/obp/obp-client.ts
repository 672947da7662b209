import { Pool } from "undici";

export interface ObpRequest {
  readonly method: string;
  readonly path: string;
  /** Names and values by turns. Names keep their letter case, on which OBP depends. */
  readonly headers: readonly string[];
  readonly body?: string | Buffer | undefined;
  /** For the whole exchange. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
}

export interface ObpResponse {
  readonly status: number;
  readonly headers: Record<string, string | string[] | undefined>;
  readonly body: Buffer;
}

/** Talks to one origin and follows no redirect, so a credential goes nowhere else. */
export class ObpClient {
  private readonly pool: Pool;

  constructor(readonly origin: string) {
    this.pool = new Pool(origin);
  }

  async send({ method, path, headers, body, timeoutMs, maxBytes }: ObpRequest): Promise<ObpResponse> {
    const response = await this.pool.request({
      method,
      path,
      // undici writes a character as one byte, and OBP must get the UTF-8 that Envoy will send it.
      headers: headers.map((text) => Buffer.from(text).toString("latin1")),
      body: body ?? null,
      signal: AbortSignal.timeout(timeoutMs),
    });
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response.body as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`the answer from ${this.origin} is longer than ${maxBytes} bytes`);
      chunks.push(chunk);
    }
    return { status: response.statusCode, headers: response.headers, body: Buffer.concat(chunks) };
  }

  close(): Promise<void> {
    return this.pool.destroy();
  }
}
