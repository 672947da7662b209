import type { IncomingMessage } from "node:http";

const KB = 1024;
/** A real body is a few hundred bytes. */
const MAX_BODY_BYTES = 64 * KB;
/** What a call, and each piece of its body, costs in sockets and objects besides its own bytes. */
const OVERHEAD_BYTES = 16 * KB;
const CHUNK_OVERHEAD_BYTES = 256;
/** About 250 ordinary calls at once for an address, and 2,000 in all. */
const SHARE_BYTES = 4096 * KB;
const TOTAL_BYTES = 8 * SHARE_BYTES;

/** Caused by the caller, so it is answered and not logged. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The memory that one call holds. */
interface Holding {
  readonly address: string;
  bytes: number;
}

type Request = Pick<IncomingMessage, "headers" | "rawHeaders" | "on" | "off">;

/** Bounds the memory that calls hold, from their first byte to their answer: each one's, each address's and the total. */
export class Admission {
  private total = 0;
  private readonly byAddress = new Map<string, number>();
  /** The calls whose bodies are still arriving, the oldest first, each with the way to refuse it. */
  private readonly unfinished = new Map<Holding, (refusal: Refusal) => void>();

  /** Reads the body and runs `handle` on it, or rejects with a Refusal. */
  async run<T>(request: Request, address: string, handle: (body: Buffer) => Promise<T>): Promise<T> {
    const holding = { address, bytes: 0 };
    try {
      return await handle(await this.bodyOf(request, holding));
    } finally {
      this.release(holding);
    }
  }

  private bodyOf(request: Request, holding: Holding): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let length = 0;
      const refuse = (refusal: Refusal): void => {
        request.off("data", onData);
        chunks.length = 0;
        this.release(holding);
        reject(refusal);
      };
      const hold = (bytes: number, bodyBytes: number): void => {
        const refusal =
          bodyBytes > MAX_BODY_BYTES
            ? new Refusal(413, `The body is longer than ${MAX_BODY_BYTES} bytes.`)
            : this.reserve(holding, bytes);
        if (refusal) refuse(refusal);
      };
      const onData = (chunk: Buffer): void => {
        chunks.push(chunk);
        length += chunk.length;
        hold(chunk.length + CHUNK_OVERHEAD_BYTES, length);
      };
      this.unfinished.set(holding, refuse);
      request.on("data", onData);
      request.on("error", () => this.unfinished.get(holding)?.(new Refusal(400, "The body did not arrive whole.")));
      request.on("end", () => {
        this.unfinished.delete(holding);
        resolve(Buffer.concat(chunks));
      });
      hold(OVERHEAD_BYTES + request.rawHeaders.join("").length, Number(request.headers["content-length"] ?? 0));
    });
  }

  private reserve(holding: Holding, bytes: number): Refusal | undefined {
    this.add(holding, bytes);
    if ((this.byAddress.get(holding.address) ?? 0) > SHARE_BYTES)
      return new Refusal(429, "This address has too many calls to the rate-limit endpoints in progress.");
    // Slow uploads make room, so that no number of them can shut out a call that arrives whole.
    for (const [other, refuse] of this.unfinished) {
      if (this.total <= TOTAL_BYTES) break;
      if (other !== holding) refuse(new Refusal(408, "The body took too long to arrive."));
    }
    return this.total > TOTAL_BYTES ? new Refusal(503, "The rate limiter is busy. Try again.") : undefined;
  }

  private release(holding: Holding): void {
    this.unfinished.delete(holding);
    this.add(holding, -holding.bytes);
  }

  private add(holding: Holding, bytes: number): void {
    holding.bytes += bytes;
    this.total += bytes;
    const held = (this.byAddress.get(holding.address) ?? 0) + bytes;
    if (held === 0) this.byAddress.delete(holding.address);
    else this.byAddress.set(holding.address, held);
  }
}
