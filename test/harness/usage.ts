import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { UsageService } from "../../src/gen/obp/limiter/v1/usage_pb.js";
import { noFindings } from "../../src/policy/call.js";

export const usageApi = ({ listening }) =>
  createClient(UsageService, createConnectTransport({ baseUrl: `http://${listening.operator}`, httpVersion: "1.1" }));

/** All that ListUsage gives. */
export async function listUsage(limiter, request = {}) {
  const pages = [];
  for await (const page of usageApi(limiter).listUsage(request)) pages.push(page);
  return { coverage: pages[0].coverage, rows: pages.flatMap(({ rows }) => rows) };
}

/** Keeps what is posted to it, and answers with each of `statuses` in turn, then with 200. */
export class Receiver {
  received = [];
  statuses = [];

  async start() {
    this.server = createServer(async (request, response) => {
      this.received.push({ url: request.url, headers: request.headers, body: await buffer(request) });
      response.writeHead(this.statuses.shift() ?? 200, { location: "/elsewhere" }).end();
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.port = this.server.address().port;
    this.url = `http://127.0.0.1:${this.port}`;
    return this;
  }

  json() {
    return this.received.map(({ body }) => JSON.parse(body));
  }

  stop() {
    this.server.closeAllConnections();
    this.server.close();
  }
}

export const callBy = (consumerId, route = {}, findings = {}) => ({
  route,
  findings: { ...noFindings(), caller: consumerId && { kind: "consumer", consumerId }, ...findings },
});

export const usageOf = (period, count, limit, resetMs = period.ms) => ({ window: { period, limit }, count, resetMs });

export const served = (...usages) => ({ kind: "allowed", limiter: "consumer", usages });

export const refusedBy = (shown, fields = {}) => ({
  kind: "refused",
  limiter: "consumer",
  shown,
  retryAfterMs: shown.window.limit === 0 ? undefined : shown.resetMs,
  ...fields,
});
