/** A client's request, as Envoy shows it. */
export interface HttpRequest {
  readonly method: string;
  /** With the query, and not percent-decoded. */
  readonly path: string;
  /** Names in lower case. A repeated header is one value, joined by commas. */
  readonly headers: Readonly<Record<string, string>>;
  /** Only on routes where Envoy buffers it, and perhaps cut short. */
  readonly body: Uint8Array | undefined;
  /** The canonical address of Envoy's socket peer. */
  readonly peer: string | undefined;
  /** The certificate of the TLS handshake, as URL-encoded PEM. */
  readonly peerCertificate: string;
}

/** Changes to the request on its way to OBP. Names are in lower case. */
export interface HeaderEdits {
  readonly set: readonly (readonly [name: string, value: string])[];
  readonly remove: readonly string[];
  /** Removed too, if the look-up names no Consumer. */
  readonly removeIfAnonymous: string | undefined;
}

/** For a name that comes from outside, which could be `constructor`. */
export function headerOf({ headers }: HttpRequest, name: string): string | undefined {
  return Object.hasOwn(headers, name) ? headers[name] : undefined;
}

export function isGrpc({ headers }: HttpRequest): boolean {
  return /^application\/grpc($|\+)/.test(headers["content-type"] ?? "");
}
