/** The metadata of the gRPC call itself, in which Envoy names its span. Not the client's headers. */
export type CallMetadata = Readonly<Record<string, string | string[] | undefined>>;

export type SpanAttributes = Record<string, string | number>;

export interface Tracer {
  /** Runs `work` in the span of a Check. `describe` is called only if the span is sampled. */
  check<T>(metadata: CallMetadata, work: () => Promise<T>, describe: (result: T) => SpanAttributes): Promise<T>;
  /** The same object, but within a Check each of `methods` gets a span of the name given. No argument is recorded. */
  timed<T extends object>(target: T, methods: { readonly [Method in keyof T]?: string }): T;
  /** Sends the spans that are left. */
  close(): Promise<void>;
}

export const PROTOCOLS = ["http/protobuf", "grpc"] as const;
export type Protocol = (typeof PROTOCOLS)[number];
