import { type KeyObject, verify, X509Certificate } from "node:crypto";
import { LRUCache } from "lru-cache";
import { type AddressRange, AddressRanges } from "../base/address-ranges.js";
import { WorkAllowance } from "../base/work-allowance.js";
import { type HttpRequest, headerOf } from "./http-request.js";

const TLS_HEADER = "psd2-cert";
export const SIGNING_HEADER = "tpp-signature-certificate";
const FIELD = /\b(\w+)\s*=\s*"([^"]*)"/g;
const PEM = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/;
// Each is well above real use. Past one, the certificate counts as unproven.
const MAX_CERTIFICATE_BYTES = 16 * 1024;
const MAX_SIGNATURE_BYTES = 2048;
const MAX_SIGNED_HEADERS = 32;
const MAX_SIGNED_BYTES = 16 * 1024;
/** A verification's cost grows with both, and a caller chooses them. */
const MAX_MODULUS_BITS = 4096;
const MAX_EXPONENT = 65_537n;
/** Bad signatures and certificates never seen before, from one address. A real TPP has one or two of the latter. */
const COSTLY_PER_MINUTE = 60;

/** Which of a request's certificate headers come with proof that the caller holds the private key. */
export interface Proof {
  readonly proven: readonly string[];
  readonly unproven: readonly string[];
}

const NO_CERTIFICATE: Proof = { proven: [], unproven: [] };

/** A certificate is public. Believing one without proof would let anyone spend its holder's quota. */
export class Certificates {
  private readonly forwarders: AddressRanges;
  private readonly costly = new WorkAllowance(COSTLY_PER_MINUTE);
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

  examine(request: HttpRequest, address: string): Proof {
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
    if (signing !== undefined) (this.isSigned(request, signing, address) ? proven : unproven).push(SIGNING_HEADER);
    if (unproven.length > 0) this.onUnproven();
    return { proven, unproven };
  }

  private isSigned(request: HttpRequest, certificate: string, address: string): boolean {
    const tooLong =
      certificate.length > MAX_CERTIFICATE_BYTES || (request.headers.signature ?? "").length > MAX_SIGNATURE_BYTES;
    if (tooLong || this.costly.isSpent(address)) return false;
    const isNew = !this.keys.has(certificate);
    const verifies = this.signatureVerifies(request, certificate);
    if (isNew || !verifies) this.costly.spend(address);
    return verifies;
  }

  private signatureVerifies(request: HttpRequest, certificate: string): boolean {
    const fields = new Map(
      [...(request.headers.signature ?? "").matchAll(FIELD)].map(([, name, value]) => [name, value]),
    );
    const listed = fields.get("headers")?.trimEnd().split(" ") ?? [""];
    if (listed.length > MAX_SIGNED_HEADERS) return false;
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
  if (header.length > MAX_SIGNATURE_BYTES) return 'signature="AAAA"';
  return header.replace(FIELD, (field, name, value: string) =>
    name === "signature" ? `signature="${value.replace(/[^=]/g, "A")}"` : field,
  );
}

function rsaKeyOf(base64Pem: string): KeyObject | undefined {
  const [, der = ""] = PEM.exec(Buffer.from(base64Pem, "base64").toString()) ?? [];
  try {
    const { publicKey } = new X509Certificate(Buffer.from(der, "base64"));
    const { modulusLength = 0, publicExponent = 0n } = publicKey.asymmetricKeyDetails ?? {};
    const isUsual = modulusLength <= MAX_MODULUS_BITS && publicExponent <= MAX_EXPONENT;
    return publicKey.asymmetricKeyType === "rsa" && isUsual ? publicKey : undefined;
  } catch {
    return undefined;
  }
}
