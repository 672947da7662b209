import type { RequestListener } from "node:http";
import type { Registry } from "prom-client";

/** `/healthz`, `/readyz` and `/metrics`. `waitingFor` says why the replica is not ready, if it is not. */
export function probes(registry: Registry, waitingFor: () => readonly string[]): RequestListener {
  return async (request, response) => {
    const answer = (status: number, body: string, type = "text/plain; charset=utf-8"): void => {
      response.writeHead(status, { "content-type": type }).end(body);
    };
    const [path] = (request.url ?? "").split("?");
    if (path === "/metrics") return answer(200, await registry.metrics(), registry.contentType);
    if (path === "/healthz") return answer(200, "ok\n");
    if (path !== "/readyz") return answer(404, "try /healthz, /readyz or /metrics\n");
    const reasons = waitingFor();
    return reasons.length === 0 ? answer(200, "ready\n") : answer(503, `${reasons.join("\n")}\n`);
  };
}
