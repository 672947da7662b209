import { type KeyObject, verify, X509Certificate } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type AddressRange, AddressRanges } from "./address-ranges.js";
import { type HttpRequest, headerOf } from "./http-request.js";

const TLS_HEADER = "psd2-cert";
const SIGNING_HEADER = "tpp-signature-certificate";
const PEM = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/;
const MAX_SIGNED_HEADERS = 100;

/** Which of a request's certificate headers come with proof that the caller holds the private key. */
export interface Proof {
  readonly proven: readonly string[];
  readonly unproven: readonly string[];
  /** The headers that the signature was checked over, and the signature. OBP must check the same. */
  readonly signed: ReadonlyMap<string, string> | undefined;
}

const NO_CERTIFICATE: Proof = { proven: [], unproven: [], signed: undefined };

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
    let signed: Map<string, string> | undefined;
    if (signing !== undefined) {
      signed = new Map();
      (this.signatureVerifies(request, signing, signed) ? proven : unproven).push(SIGNING_HEADER);
    }
    if (unproven.length > 0) this.onUnproven();
    return { proven, unproven, signed };
  }

  /** Puts each header that it reads into `signed`. */
  private signatureVerifies(request: HttpRequest, certificate: string, signed: Map<string, string>): boolean {
    const header = request.headers.signature;
    if (header === undefined) return false;
    signed.set("signature", header);
    const fields = new Map([...header.matchAll(/\b(\w+)\s*=\s*"([^"]*)"/g)].map(([, name, value]) => [name, value]));
    const listed = fields.get("headers")?.trimEnd().split(" ") ?? [];
    if (listed.length === 0 || listed.length > MAX_SIGNED_HEADERS) return false;

    const lines: string[] = [];
    for (const name of listed) {
      const value = headerOf(request, name.toLowerCase());
      // OBP sees no pseudo-header, and Envoy would refuse an order to set one.
      if (value === undefined || name.startsWith(":")) return false;
      signed.set(name.toLowerCase(), value);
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

function rsaKeyOf(base64Pem: string): KeyObject | undefined {
  const [, der = ""] = PEM.exec(Buffer.from(base64Pem, "base64").toString()) ?? [];
  try {
    const { publicKey } = new X509Certificate(Buffer.from(der, "base64"));
    return publicKey.asymmetricKeyType === "rsa" ? publicKey : undefined;
  } catch {
    return undefined;
  }
}
