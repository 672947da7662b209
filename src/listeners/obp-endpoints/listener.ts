import type { IncomingMessage, RequestListener } from "node:http";
import type { Logger } from "pino";
import { causeOf } from "../../base/outage.js";
import type { ObpClient } from "../../obp/obp-client.js";
import { linesOf, type ObpResponse } from "../../obp/obp-client.js";
import { FEED_LIMITS } from "../../obp/records-feed.js";
import { SECOND } from "../../policy/periods.js";
import { PathTree, variablesOf } from "../../request/routes/path-tree.js";
import { servedSegments, withoutQuery } from "../../request/routes/spellings.js";
import { ENDPOINTS } from "./endpoints.js";
import type { Services } from "./exchange.js";
import { errorAnswer, isEnforcing, limiterError } from "./exchange.js";

const MAX_BODY_BYTES = 1024 * 1024;
const OBP_TIMEOUT_MS = 30 * SECOND.ms;
export const MANAGEMENT_SERVER = {
  maxHeaderSize: 128 * 1024,
  requestTimeout: 30 * SECOND.ms,
  keepAliveTimeout: 60 * SECOND.ms,
};

/** These describe one hop, or would give us a body that we cannot read. */
const NOT_FORWARDED =
  /^(host|connection|keep-alive|upgrade|te|transfer-encoding|content-length|expect|accept-encoding)$/i;
/** OBP would judge these by its own figures. */
const CONDITIONAL = /^if-(none-match|modified-since)$/i;

const endpoints = new PathTree(ENDPOINTS);

class ObpUnreachable extends Error {}

/** OBP's own rate-limit endpoints. OBP authorises each call, and the limiter acts only on its success. */
export function obpEndpoints(
  services: Services,
  obp: Pick<ObpClient, "send">,
  log: Logger,
  isReady: () => boolean,
): RequestListener {
  return async (request, response) => {
    if (request.url === "/readyz") return void response.writeHead(isReady() ? 200 : 503).end();
    const { status, headers, body } = await answer(request, services, obp, log).catch(failure);
    const length = status === 204 || status === 304 ? [] : ["Content-Length", `${body.length}`];
    try {
      response
        .writeHead(status, [...headers.filter(([name]) => !NOT_FORWARDED.test(name)).flat(), ...length])
        .end(body);
    } catch {
      // Node refuses a header that OBP sent.
      response.destroy();
    }
  };

  function failure(error: unknown): ObpResponse {
    // The caller may be anyone, so the cause, which can name our hosts, goes to the log.
    log.warn({ event: "management_failed" }, causeOf(error));
    if (!(error instanceof ObpUnreachable))
      return limiterError(503, "The rate limiter cannot complete this now. Try again.");
    const timedOut = error.cause instanceof Error && error.cause.name === "TimeoutError";
    return timedOut ? limiterError(504, "OBP did not answer in time.") : limiterError(502, "OBP could not be reached.");
  }
}

async function answer(
  request: IncomingMessage,
  services: Services,
  obp: Pick<ObpClient, "send">,
  log: Logger,
): Promise<ObpResponse> {
  const { method = "", url = "" } = request;
  const segments = servedSegments(withoutQuery(url));
  const endpoint = url.startsWith("/obp/") ? endpoints.first(method, segments) : undefined;
  if (endpoint === undefined) return errorAnswer(404, "OBP-10404: 404 Not Found. This is not a rate-limit endpoint.");
  const received = await bodyOf(request);
  if (received === undefined) return limiterError(413, `The body is longer than ${MAX_BODY_BYTES} bytes.`);

  const headers = headersForObp(request, isEnforcing(services));
  const askObp = (body: Buffer = received): Promise<ObpResponse> =>
    obp
      .send({ method, path: url, headers, body, timeoutMs: OBP_TIMEOUT_MS, maxBytes: FEED_LIMITS.maxBytes })
      .catch((cause) => {
        throw new ObpUnreachable(`OBP could not be reached: ${causeOf(cause)}`, { cause });
      });
  const named = variablesOf(endpoint, segments);
  return endpoint.handle({
    ...services,
    log,
    named,
    body: received,
    description: `${method} ${withoutQuery(url)}`,
    askObp,
  });
}

async function bodyOf(request: IncomingMessage): Promise<Buffer | undefined> {
  if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) return undefined;
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_BODY_BYTES) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function headersForObp({ rawHeaders, headers, socket }: IncomingMessage, enforcing: boolean): string[] {
  const kept = linesOf(rawHeaders).filter(
    ([name]) =>
      !NOT_FORWARDED.test(name) && !/^x-(forwarded-for|real-ip)$/i.test(name) && !(enforcing && CONDITIONAL.test(name)),
  );
  // OBP trusts the limiter as a proxy, so the limiter vouches only for its own peer.
  const chain = [headers["x-forwarded-for"], socket.remoteAddress].filter(Boolean).join(", ");
  return [...kept.flat(), "X-Forwarded-For", chain];
}
