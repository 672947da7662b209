import { once } from "node:events";
import {
  createSecureServer,
  createServer,
  Http2ServerRequest,
  Http2ServerResponse,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Server } from "node:net";
import { Code, ConnectError } from "@connectrpc/connect";
import { withDeadline } from "../../base/deadline.js";
import { Authorization } from "../../gen/envoy/service/auth/v3/check_pb.js";
import { Health, ServingStatus } from "../../gen/grpc/health/v1/health_pb.js";
import type { Decider } from "../../replica/decider.js";
import { connectHandler } from "../connect-handler.js";
import type { ListenerTls } from "../listener-tls.js";
import { acceptedSince, Backlog } from "./backlog.js";
import { checkResponse, httpRequestOf } from "./messages.js";
import { streamTableRenewer } from "./stream-table.js";
import { answerPlainCheck, isPlainCheck, MAX_CHECK_BYTES } from "./unary-adapter.js";

/** Longer than any Check takes. */
const FINISH_WITHIN_MS = 2000;

/** At HTTP/2's default of 64 KB, Envoy would hold Checks' bodies back and send their headers, which are dear to read. */
const WINDOW_BYTES = 2 ** 30;

const SERVER_OPTIONS = {
  // In MB. The default of 10 refuses streams when many large Checks are waiting.
  maxSessionMemory: 256,
  // Each client that leaves early is a reset, and HTTP/2's guard against rapid resets would drop the connection that
  // every other Check shares. Node 20 ignores these two.
  streamResetBurst: 1_000_000,
  streamResetRate: 100_000,
};

/** Check and grpc.health.v1, over gRPC and over Connect's JSON. */
export class GrpcListener {
  readonly server: Server;
  private readonly sessions = new Set<ServerHttp2Session>();

  constructor(decider: Decider, isReady: () => boolean, maxAgeMs: number, tls: ListenerTls) {
    this.server =
      tls.secure("grpc", (options) => createSecureServer({ ...SERVER_OPTIONS, ...options })) ??
      createServer(SERVER_OPTIONS);
    const connect = connectHandler({
      readMaxBytes: MAX_CHECK_BYTES,
      routes: (router) => {
        router.service(Authorization, {
          check: async (request, { requestHeader }) =>
            checkResponse(await decider.decide(httpRequestOf(request), Object.fromEntries(requestHeader))),
        });
        router.service(Health, {
          check: ({ service }) => {
            if (service !== "" && service !== Authorization.typeName)
              throw new ConnectError("no such service", Code.NotFound);
            return { status: isReady() ? ServingStatus.SERVING : ServingStatus.NOT_SERVING };
          },
        });
      },
    });
    const since = acceptedSince();
    this.server.on("session", (session: ServerHttp2Session) => {
      session.setLocalWindowSize(WINDOW_BYTES);
      const openedAfter = since();
      // A connection for health checks needs none.
      let backlog: Backlog | undefined;
      session.on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders, _flags, raw: string[] = []) => {
        stream.on("error", ignoreReset);
        if (isPlainCheck(headers)) {
          backlog ??= new Backlog(session, openedAfter);
          answerPlainCheck(stream, headers, decider, backlog);
        } else connect(new Http2ServerRequest(stream, headers, {}, raw), new Http2ServerResponse(stream));
      });
      const renew = streamTableRenewer(session);
      if (renew) session.on("stream", renew);
      this.sessions.add(session);
      // Behind a balancer of connections, a new replica would otherwise get no traffic. Not all go at once.
      const retirement = setTimeout(() => session.close(), maxAgeMs * (1 - Math.random() / 10));
      session.once("close", () => {
        clearTimeout(retirement);
        this.sessions.delete(session);
      });
    });
  }

  /** Sends GOAWAY and lets the Checks in flight finish. */
  async close(): Promise<void> {
    const closed = once(this.server, "close").then(() => undefined);
    this.server.close();
    for (const session of this.sessions) session.close();
    await withDeadline(closed, FINISH_WITHIN_MS, () => {
      for (const session of this.sessions) session.destroy();
    });
  }
}

/** Envoy resets a Check when it times out or its client leaves. That is no fault of ours. */
function ignoreReset(): void {}
