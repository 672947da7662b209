import { createServer as createHttp1Server } from "node:http";
import { createServer as createHttp2Server, createSecureServer } from "node:http2";
import { createServer, type Server, type Socket } from "node:net";
import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { causeOf } from "../../base/outage.js";
import type { ListenAddress } from "../../config/values.js";
import { OperatorService } from "../../gen/obp/limiter/v1/operator_pb.js";
import { UsageService } from "../../gen/obp/limiter/v1/usage_pb.js";
import type { Replica } from "../../replica/replica.js";
import type { ServiceErrorKind } from "../../replica/service-error.js";
import { ServiceError } from "../../replica/service-error.js";
import { connectHandler } from "../connect-handler.js";
import type { ListenerTls } from "../listener-tls.js";
import { admitting } from "./access.js";
import { consoleFiles } from "./console-files.js";
import { operatorService } from "./service.js";
import { usageApi } from "./usage-api.js";

/** Room for the most penalties that one request may name. */
const MAX_MESSAGE_BYTES = 8 * 1024 * 1024;
const FIRST_BYTES_WITHIN_MS = 30_000;

const CODES: Readonly<Record<ServiceErrorKind, Code>> = {
  invalid: Code.InvalidArgument,
  not_found: Code.NotFound,
  already_exists: Code.AlreadyExists,
  conflict: Code.FailedPrecondition,
  incomplete: Code.Aborted,
};

/** Operators are trusted with the cause. Connect alone would say "internal error". */
const translateErrors: Interceptor = (next) => async (request) => {
  const response = await next(request).catch(throwTranslated);
  return response.stream ? { ...response, message: withTranslatedErrors(response.message) } : response;
};

async function* withTranslatedErrors<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
  try {
    yield* messages;
  } catch (error) {
    throwTranslated(error);
  }
}

function throwTranslated(error: unknown): never {
  if (error instanceof ConnectError) throw error;
  throw new ConnectError(causeOf(error), error instanceof ServiceError ? CODES[error.kind] : Code.Unavailable);
}

/** JSON for curl, gRPC for grpcurl and the console, on one port. `check` is where this replica's own Check listens. */
export function createOperatorServer(
  replica: Replica,
  check: ListenAddress,
  tls: ListenerTls,
): { server: Server; close(): void } {
  const handler = connectHandler({
    readMaxBytes: MAX_MESSAGE_BYTES,
    jsonOptions: { useProtoFieldName: true, alwaysEmitImplicit: true, ignoreUnknownFields: false },
    interceptors: [admitting(() => replica.config.settings), translateErrors],
    fallback: consoleFiles(),
    routes: (router) =>
      router
        .service(OperatorService, operatorService(replica, check))
        .service(UsageService, usageApi(replica.usage, replica.consumers)),
  });
  const server =
    tls.secure("operator", (options) => createSecureServer({ ...options, allowHTTP1: true }, handler)) ??
    plainServer(handler);
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
  });
  const close = (): void => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { server, close };
}

/** Without TLS, only a client's first bytes tell which HTTP it speaks. */
function plainServer(handler: ReturnType<typeof connectHandler>): Server {
  const http1 = createHttp1Server(handler);
  const http2 = createHttp2Server(handler);
  return createServer({ noDelay: true }, (socket) => {
    socket.on("error", () => socket.destroy());
    socket.setTimeout(FIRST_BYTES_WITHIN_MS, () => socket.destroy());
    socket.once("data", (first: Buffer) => {
      const isHttp2 = first.toString("latin1", 0, 3) === "PRI";
      socket.setTimeout(0).pause().unshift(first);
      (isHttp2 ? http2 : http1).emit("connection", socket);
      if (!isHttp2) socket.resume();
    });
  });
}
