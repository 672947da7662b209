import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { Server as GrpcServer } from "@grpc/grpc-js";
import { linesOf } from "../../obp/obp-client.js";
import { PathTree, variablesOf } from "../../request/routes/path-tree.js";
import { beforeSessionId, servedSegments, withoutQuery } from "../../request/routes/spellings.js";
import { apiEndpoints } from "./api-endpoints.js";
import { Authenticator } from "./authenticator.js";
import { consumerEndpoints } from "./consumer-endpoints.js";
import { Directory } from "./directory.js";
import { type Endpoint, ObpError, type Reply, type SampleRequest, versionNumber } from "./exchange.js";
import { limiterEndpoints } from "./limiter-endpoints.js";
import { loginEndpoints } from "./login-endpoints.js";
import { underOwnQuota } from "./own-quota.js";
import { recordEndpoints } from "./record-endpoints.js";
import { reportEndpoints } from "./report-endpoints.js";
import { startSignalService } from "./signal-service.js";
import { subscriptionEndpoints } from "./subscription-endpoints.js";

/** A few of the 450 that v6 takes off a path's last segment. */
const V6_SUFFIX = /(?<=\/[^./]+)\.(json|xml|html|txt|x-png|c\+\+)$/i;

function asV6Reads(path: string): string {
  return beforeSessionId(path).replace(/\/+/g, "/").replace(V6_SUFFIX, "");
}

/** A stand-in for OBP, on loopback: as strict and as odd about credentials and paths. Its own quota is off unless asked for. */
export class SampleObp {
  readonly directory = new Directory();
  readonly authenticator = new Authenticator(this.directory);
  /** As OBP's trust.proxy.peers. */
  readonly trustedPeers = new Set(["127.0.0.1"]);
  /** Sees each request first. It may take its time, set headers, or give the reply itself. */
  intercept: ((request: SampleRequest, response: ServerResponse) => Promise<Reply | undefined>) | undefined;
  url = "";
  grpcPort = 0;
  private readonly endpoints = new PathTree<Endpoint>([
    ...apiEndpoints(this.directory),
    ...loginEndpoints(this.directory, this.authenticator),
    ...consumerEndpoints(this.directory),
    ...recordEndpoints(this.directory),
    ...reportEndpoints(this.directory),
    ...subscriptionEndpoints(this.directory),
    ...limiterEndpoints(this.directory),
  ]);
  private readonly server = createServer(
    { keepAliveTimeout: 60_000, maxHeaderSize: 128 * 1024 },
    (request, response) => {
      this.serve(request, response).catch(() => response.destroy());
    },
  );
  private grpc: GrpcServer | undefined;

  /** It may be changed while the sample runs, as an upgrade of OBP does. */
  get generation(): Directory["generation"] {
    return this.directory.generation;
  }

  set generation(name: Directory["generation"]) {
    this.directory.generation = name;
  }

  /** After `stop`, it starts again on the same HTTP port. */
  async start(port = Number(URL.parse(this.url)?.port ?? 0)): Promise<this> {
    await once(this.server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");
    this.url = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
    ({ server: this.grpc, port: this.grpcPort } = await startSignalService(this.authenticator));
    return this;
  }

  async stop(): Promise<void> {
    this.grpc?.forceShutdown();
    if (!this.server.listening) return;
    this.server.close().closeAllConnections();
    await once(this.server, "close");
  }

  /** What OBP makes of a request. */
  answer(request: SampleRequest): Reply {
    try {
      const path = withoutQuery(request.url);
      const segments = servedSegments(this.generation === "v6" ? asV6Reads(path) : path);
      const found = this.endpoints.first(request.method, segments);
      const version = versionNumber(segments[1]);
      if (found === undefined || version < (found.since ?? 0) || (this.generation === "v6" && version >= 7))
        throw new ObpError(404, "OBP-10404: 404 Not Found. The server could not find the requested URI.");
      const caller = found.unauthenticated ? {} : this.authenticator.callerOf(request);
      const answer = (): Reply => found.answer({ request, caller, named: variablesOf(found, segments) });
      return underOwnQuota(this.directory, request, caller, answer);
    } catch (error) {
      const { status, message } = error instanceof ObpError ? error : new ObpError(500, "OBP-50000: Unknown Error.");
      return [status, { code: status, message }];
    }
  }

  private async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "", url = "", rawHeaders } = incoming;
    const headers = linesOf(rawHeaders);
    const request = { method, url, headers, body: await text(incoming), clientAddress: this.clientOf(incoming) };
    const [status, body, limitHeaders] = (await this.intercept?.(request, response)) ?? this.answer(request);
    response.writeHead(status, {
      "Content-Type": "application/json",
      "Correlation-Id": randomUUID(),
      "Access-Control-Allow-Origin": "*",
      ...limitHeaders,
    });
    response.end(
      typeof body === "string" || body === undefined ? body : JSON.stringify(body, null, status < 400 ? 2 : 0),
    );
  }

  private clientOf({ headers, socket }: IncomingMessage): string {
    const chain = [...String(headers["x-forwarded-for"] ?? "").split(","), socket.remoteAddress ?? ""];
    const hops = chain.map((hop) => hop.trim()).filter((hop) => hop !== "");
    return hops.findLast((hop) => !this.trustedPeers.has(hop)) ?? hops[0] ?? "";
  }
}
