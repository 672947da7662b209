import type { IncomingMessage, RequestListener } from "node:http";
import { finished } from "node:stream/promises";
import type { Logger } from "pino";
import { canonicalAddress } from "../../base/address.js";
import { causeOf } from "../../base/outage.js";
import { addressSettingsOf } from "../../config/rules.js";
import type { ObpClient } from "../../obp/obp-client.js";
import { linesOf, type ObpResponse } from "../../obp/obp-client.js";
import { FEED_LIMITS } from "../../obp/records-feed.js";
import { SECOND } from "../../policy/periods.js";
import { ClientAddresses } from "../../request/client-address.js";
import { PathTree, variablesOf } from "../../request/routes/path-tree.js";
import { MAX_PATH_BYTES, servedSegments, withoutQuery } from "../../request/routes/spellings.js";
import { Admission, Refusal } from "./admission.js";
import { ENDPOINTS } from "./endpoints.js";
import { envoyRuntime, RUNTIME_PATH } from "./envoy-runtime.js";
import type { Services } from "./exchange.js";
import { errorAnswer, isEnforcing, limiterError } from "./exchange.js";

const OBP_TIMEOUT_MS = 30 * SECOND.ms;
const LINGER_MS = 500;
const LOG_EVERY_MS = 10 * SECOND.ms;
export const MANAGEMENT_SERVER = {
  maxHeaderSize: 128 * 1024,
  requestTimeout: 10 * SECOND.ms,
  connectionsCheckingInterval: 2 * SECOND.ms,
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
  const { config } = services;
  const admission = new Admission();
  const readAddresses = (): ClientAddresses => new ClientAddresses(addressSettingsOf(config.settings), () => {});
  let addresses = readAddresses();
  config.onChange(() => {
    addresses = readAddresses();
  });
  let quietUntil = 0;
  let unlogged = 0;

  return async (request, response) => {
    if (request.url === "/readyz") return void response.writeHead(isReady() ? 200 : 503).end();
    const { status, headers, body } =
      request.url === RUNTIME_PATH ? envoyRuntime(isEnforcing(services)) : await answer(request).catch(failure);
    // OBP sends two dates, and Node adds one of its own.
    const kept = headers.filter(([name]) => !NOT_FORWARDED.test(name) && name.toLowerCase() !== "date");
    const length = status === 204 || status === 304 ? [] : ["Content-Length", `${body.length}`];
    // Or Node would wait for the rest of a body that was refused.
    const close = isUnfinished(request) ? ["Connection", "close"] : [];
    try {
      response.writeHead(status, [...kept.flat(), ...length, ...close]).write(body);
      // Closing on unread bytes resets the connection, and the caller may then never see the answer.
      if (close.length > 0)
        await finished(request.resume(), { signal: AbortSignal.timeout(LINGER_MS) }).catch(() => {});
      response.end();
    } catch {
      // Node refuses a header that OBP sent.
      response.destroy();
    }
  };

  async function answer(request: IncomingMessage): Promise<ObpResponse> {
    const { method = "", url = "" } = request;
    const path = withoutQuery(url);
    const segments = path.startsWith("/") && path.length <= MAX_PATH_BYTES ? servedSegments(path) : [];
    const endpoint = endpoints.first(method, segments);
    if (endpoint === undefined) return errorAnswer(404, "OBP-10404: 404 Not Found. This is not a rate-limit endpoint.");

    return admission.run(request, clientOf(request, addresses), (received) => {
      const headers = headersForObp(request, isEnforcing(services));
      const askObp = (body: Buffer = received): Promise<ObpResponse> =>
        obp
          .send({ method, path: url, headers, body, timeoutMs: OBP_TIMEOUT_MS, maxBytes: FEED_LIMITS.maxBytes })
          .catch((cause) => {
            throw new ObpUnreachable(`OBP could not be reached: ${causeOf(cause)}`, { cause });
          });
      const named = variablesOf(endpoint, segments);
      return endpoint.handle({ ...services, log, named, body: received, description: `${method} ${path}`, askObp });
    });
  }

  function failure(error: unknown): ObpResponse {
    if (error instanceof Refusal) return limiterError(error.status, error.message);
    // The caller may be anyone, so the cause, which can name our hosts, goes to the log, and only now and then.
    if (performance.now() < quietUntil) unlogged++;
    else {
      log.warn({ event: "management_failed", unlogged }, causeOf(error));
      quietUntil = performance.now() + LOG_EVERY_MS;
      unlogged = 0;
    }
    if (!(error instanceof ObpUnreachable))
      return limiterError(503, "The rate limiter cannot complete this now. Try again.");
    const timedOut = error.cause instanceof Error && error.cause.name === "TimeoutError";
    return timedOut ? limiterError(504, "OBP did not answer in time.") : limiterError(502, "OBP could not be reached.");
  }
}

function isUnfinished({ complete, headers }: IncomingMessage): boolean {
  return !complete && (headers["content-length"] ?? headers["transfer-encoding"]) !== undefined;
}

/** The address that the limiters would count. Envoy has put its own peer last in X-Forwarded-For. */
function clientOf({ method = "", url = "", headers, socket }: IncomingMessage, addresses: ClientAddresses): string {
  const chain = `${headers["x-forwarded-for"] ?? socket.remoteAddress}`;
  const peer = canonicalAddress(chain.slice(chain.lastIndexOf(",") + 1));
  const request = { method, path: url, headers: headers as Record<string, string>, body: undefined, peer };
  return addresses.of({ ...request, peerCertificate: "" })?.group ?? "";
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
