import { hash } from "node:crypto";
import { stringField } from "../../base/json.js";
import { MINUTE, SECOND } from "../../policy/periods.js";
import { forEachConsumer, REST_PER_READ } from "../records-feed.js";
import type { SyncSession } from "../sync-session.js";

const PEM = /(-----BEGIN CERTIFICATE-----)([^-]*)(-----END CERTIFICATE-----)/;
const RETRY_MS = 5 * SECOND.ms;

interface Holder {
  readonly consumerId: string;
  readonly name: string | undefined;
}

/** By a hash of the certificate, as OBP has stored it. */
type Holders = ReadonlyMap<string, Holder>;

/** Whose each certificate is, by OBP's list of Consumers. For an OBP that names no caller by a certificate alone. */
export class CertificateHolders {
  private holders: Holders | undefined;
  private reading: Promise<Holders> | undefined;
  private readAgainAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly session: SyncSession,
    private readonly now: () => number,
  ) {}

  /**
   * For a credential's headers, as names and values in turn. Undefined unless they are certificates alone, and one is
   * a Consumer's. Rejects until the list has been read once.
   */
  async of(headers: readonly string[]): Promise<Holder | undefined> {
    const given = new Map(headers.flatMap((name, at) => (at % 2 === 0 ? [[name, headers[at + 1] ?? ""]] : [])));
    const [signing, tls] = [given.get("TPP-Signature-Certificate"), given.get("PSD2-CERT")];
    if (![...given.keys()].every((name) => /CERT/i.test(name))) return undefined;
    if (this.now() >= this.readAgainAt) {
      this.reading = this.read();
      this.reading.catch(() => undefined);
    }
    // Only the first reading is waited for, so that a stranger's certificate cannot hold up other look-ups.
    const holders = this.holders ?? (await this.reading);
    // The spellings that OBP tries, in its order.
    return [signing, tls, tls && withoutSpaces(tls)]
      .map((text) => (text ? holders?.get(keyOf(text)) : undefined))
      .find((holder) => holder !== undefined);
  }

  private async read(): Promise<Holders> {
    const startedAt = this.now();
    const holders = new Map<string, Holder>();
    this.readAgainAt = Number.POSITIVE_INFINITY;
    try {
      await forEachConsumer(this.session, (consumerId, consumer) => {
        const certificate = stringField(consumer, "certificate_pem");
        const key = certificate && keyOf(certificate);
        // Anyone can register another's certificate, so the oldest Consumer keeps it.
        if (key && !holders.has(key)) holders.set(key, { consumerId, name: stringField(consumer, "app_name") });
      });
      this.holders = holders;
      return holders;
    } finally {
      const restMs = Math.max((this.now() - startedAt) * REST_PER_READ, this.holders ? MINUTE.ms : RETRY_MS);
      this.readAgainAt = this.now() + restMs;
    }
  }
}

function keyOf(certificate: string): string {
  return hash("sha256", certificate, "base64url");
}

function withoutSpaces(pem: string): string {
  const [, begin, content, end] = PEM.exec(pem) ?? [];
  return content === undefined ? pem : `${begin}${content.replace(/\s/g, "")}${end}`;
}
