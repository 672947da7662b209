import { type DescMessage, type DescService, type MessageShape, toJson } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { readText } from "../base/text-file.js";
import { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import { CommandError, EXIT } from "./exit-codes.js";
import { printJson } from "./output.js";

export interface ClientOptions {
  readonly url?: string;
  readonly token?: string;
  readonly caFile?: string;
  readonly config?: string;
  readonly json?: boolean;
}

export interface WriteOptions extends ClientOptions {
  readonly dryRun?: boolean;
  readonly reason?: string;
}

export type Operator = Client<typeof OperatorService>;

/** Longer than the largest import takes. */
const TIMEOUT_MS = 5 * 60_000;

const EXIT_CODES = new Map<Code, number>([
  [Code.Unavailable, EXIT.unavailable],
  [Code.DeadlineExceeded, EXIT.unavailable],
  [Code.Unauthenticated, EXIT.denied],
  [Code.PermissionDenied, EXIT.denied],
  [Code.NotFound, EXIT.notFound],
  [Code.Aborted, EXIT.incomplete],
]);

export const JSON_STYLE = { useProtoFieldName: true, alwaysEmitImplicit: true };

export function withOperator<T>(options: ClientOptions, work: (operator: Operator) => Promise<T>): Promise<T> {
  return withService(OperatorService, options, work);
}

/** Runs `work` against the operator API, and turns its errors into messages and exit codes. */
export async function withService<Service extends DescService, T>(
  service: Service,
  options: ClientOptions,
  work: (client: Client<Service>) => Promise<T>,
): Promise<T> {
  const baseUrl = await operatorUrl(options);
  const token = options.token?.trim();
  // An invalid header's error would quote it.
  if (token && !/^[!-~]+$/.test(token))
    throw new CommandError("the token has a space or an odd character", EXIT.denied);
  const authorise: Interceptor = (next) => (request) => {
    if (token) request.header.set("authorization", `Bearer ${token}`);
    return next(request);
  };
  const transport = createConnectTransport({
    baseUrl,
    httpVersion: "1.1",
    nodeOptions: { ca: options.caFile === undefined ? undefined : readText(options.caFile) },
    interceptors: [authorise],
    defaultTimeoutMs: TIMEOUT_MS,
    acceptCompression: [],
  });
  try {
    return await work(createClient(service, transport));
  } catch (error) {
    if (!(error instanceof ConnectError)) throw error;
    // Only an error from this side of the connection has a cause.
    if (error.cause !== undefined || error.code === Code.Unimplemented) {
      const message = `no operator API answers at ${baseUrl} (${error.rawMessage}); start the limiter, or pass --url`;
      throw new CommandError(message, EXIT.unavailable);
    }
    const hint = error.code === Code.Unauthenticated ? "; pass --token or set OBP_LIMITER_TOKEN" : "";
    throw new CommandError(error.rawMessage + hint, EXIT_CODES.get(error.code) ?? EXIT.failed);
  }
}

/** As JSON for a script, or else by `forPeople`. */
export function show<Schema extends DescMessage>(
  options: ClientOptions,
  schema: Schema,
  message: MessageShape<Schema>,
  forPeople: (message: MessageShape<Schema>) => void,
): void {
  if (options.json) printJson(toJson(schema, message, JSON_STYLE));
  else forPeople(message);
}

async function operatorUrl({ url, config }: ClientOptions): Promise<string> {
  if (url) return /^https?:\/\//.test(url) ? url : `http://${url}`;
  if (config === undefined) return "http://127.0.0.1:8082";
  const [{ loadConfig }, { addressText, reachable }, { hasTls }] = await Promise.all([
    import("../config/config.js"),
    import("../config/values.js"),
    import("../config/tls-files.js"),
  ]);
  const { settings } = loadConfig({ file: config, environment: process.env });
  return `${hasTls(settings, "operator") ? "https" : "http"}://${addressText(reachable(settings["operator.listen"]))}`;
}
