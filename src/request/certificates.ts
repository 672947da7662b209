import { type KeyObject, verify, X509Certificate } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type AddressRange, AddressRanges } from "../base/address-ranges.js";
import { type HttpRequest, headerOf } from "./http-request.js";

const TLS_HEADER = "psd2-cert";
export const SIGNING_HEADER = "tpp-signature-certificate";
const FIELD = /\b(\w+)\s*=\s*"([^"]*)"/g;
const PEM = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/;
/** As much as Envoy accepts in all of a request's headers. */
const MAX_SIGNED_BYTES = 64 * 1024;

/** Which of a request's certificate headers come with proof that the caller holds the private key. */
export interface Proof {
  readonly proven: readonly string[];
  readonly unproven: readonly string[];
}

const NO_CERTIFICATE: Proof = { proven: [], unproven: [] };

/** A certificate is public. Believing one without proof would let anyone spend its holder's quota. */
export class Certificates {
  private readonly forwarders: AddressRanges;
  private readonly keys = new LRUCache<string, { key: KeyObject | undefined }>({
    max: 10_000,
    maxSize: 32_000_000,
    sizeCalculation: (_, certificate) => certificate.length + 1,
  });

  constructor(
    forwarders: readonly AddressRange[],
    private readonly onUnproven: () => void,
  ) {
    this.forwarders = AddressRanges.of(forwarders);
  }

  examine(request: HttpRequest): Proof {
    const tls = request.headers[TLS_HEADER];
    const signing = request.headers[SIGNING_HEADER];
    if (tls === undefined && signing === undefined) return NO_CERTIFICATE;

    const proven: string[] = [];
    const unproven: string[] = [];
    if (tls !== undefined) {
      const fromHandshake = tls !== "" && tls === request.peerCertificate;
      const forwarded = request.peer !== undefined && this.forwarders.has(request.peer);
      (fromHandshake || forwarded ? proven : unproven).push(TLS_HEADER);
    }
    if (signing !== undefined) (this.signatureVerifies(request, signing) ? proven : unproven).push(SIGNING_HEADER);
    if (unproven.length > 0) this.onUnproven();
    return { proven, unproven };
  }

  private signatureVerifies(request: HttpRequest, certificate: string): boolean {
    const fields = new Map(
      [...(request.headers.signature ?? "").matchAll(FIELD)].map(([, name, value]) => [name, value]),
    );
    const listed = fields.get("headers")?.trimEnd().split(" ") ?? [""];
    const lines: string[] = [];
    let bytes = 0;
    for (const name of listed) {
      const value = headerOf(request, name.toLowerCase() === "host" ? ":authority" : name.toLowerCase());
      bytes += value?.length ?? 0;
      if (value === undefined || bytes > MAX_SIGNED_BYTES) return false;
      lines.push(`${name}: ${value}`);
    }
    const key = this.keyOf(certificate);
    const signature = Buffer.from(fields.get("signature") ?? "", "base64");
    return key !== undefined && verify("sha256", Buffer.from(lines.join("\n")), key, signature);
  }

  private keyOf(certificate: string): KeyObject | undefined {
    let found = this.keys.get(certificate);
    if (found === undefined) {
      found = { key: rsaKeyOf(certificate) };
      this.keys.set(certificate, found);
    }
    return found.key;
  }
}

/**
 * The same header with a signature of zeros. OBP may see a signed header otherwise than we do, and a TPP could sign so
 * that only OBP is convinced, and be served as anonymous. A signature that is simply wrong gets OBP's usual answer.
 */
export function voidSignature(header: string): string {
  return header.replace(FIELD, (field, name, value: string) =>
    name === "signature" ? `signature="${value.replace(/[^=]/g, "A")}"` : field,
  );
}

function rsaKeyOf(base64Pem: string): KeyObject | undefined {
  const [, der = ""] = PEM.exec(Buffer.from(base64Pem, "base64").toString()) ?? [];
  try {
    const { publicKey } = new X509Certificate(Buffer.from(der, "base64"));
    return publicKey.asymmetricKeyType === "rsa" ? publicKey : undefined;
  } catch {
    return undefined;
  }
}
