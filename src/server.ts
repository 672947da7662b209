import { setMaxListeners } from "node:events";
import { createServer, type RequestListener, type Server, type ServerOptions } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { tuneHeap } from "./base/heap.js";
import type { Config } from "./config/config.js";
import type { ConfigWatcher } from "./config/config-watcher.js";
import type { Listener } from "./config/schema.js";
import { addressText, type ListenAddress, reachable } from "./config/values.js";
import { GrpcListener } from "./listeners/check/grpc-listener.js";
import { closeWhenIdle, listen } from "./listeners/listen.js";
import { ListenerTls } from "./listeners/listener-tls.js";
import { MANAGEMENT_SERVER, obpEndpoints } from "./listeners/obp-endpoints/listener.js";
import { createOperatorServer } from "./listeners/operator/listener.js";
import { probes } from "./listeners/probes.js";
import { SECOND } from "./policy/periods.js";
import type { Health } from "./replica/health.js";
import { openReplica } from "./replica/replica.js";

export interface RunningServer {
  readonly health: Health;
  readonly addresses: Readonly<Record<Listener, ListenAddress>>;
  /** Reports NOT_SERVING, and goes on answering while Envoy notices. */
  drain(): Promise<void>;
  /** Finishes the calls in flight, and ends. */
  close(): Promise<void>;
}

/** A replica with its listeners. Resolves once they listen, which may be before it is ready. */
export async function startServer(config: Config, watcher: ConfigWatcher, log: Logger): Promise<RunningServer> {
  tuneHeap();
  const { settings } = config;
  const stopping = new AbortController();
  // Every background loop waits on it, and past ten Node prints a warning into the JSON log.
  setMaxListeners(0, stopping.signal);
  const tls = new ListenerTls(settings, log, stopping.signal);
  const replica = await openReplica(config, watcher, log, stopping.signal);

  let leaving = false;
  const waitingFor = (): string[] => (leaving ? ["shutting down"] : replica.health.waitingFor());
  const isReady = (): boolean => waitingFor().length === 0;
  const httpServer = (listener: Listener, options: ServerOptions, handler: RequestListener): Server =>
    tls.secure(listener, (secure) => createSecureServer({ ...options, ...secure }, handler)) ??
    createServer(options, handler);
  const grpc = new GrpcListener(replica.decider, isReady, settings["grpc.max_connection_age_seconds"] * SECOND.ms, tls);
  const probeServer = httpServer("metrics", {}, probes(replica.metrics.registry, waitingFor));
  const managementServer = httpServer(
    "management",
    MANAGEMENT_SERVER,
    obpEndpoints(replica, replica.obp, log, isReady),
  );
  const grpcAddress = await listen(grpc.server, settings["grpc.listen"], "grpc.listen");
  const operator = createOperatorServer(replica, reachable(grpcAddress), tls);
  const addresses = {
    grpc: grpcAddress,
    management: await listen(managementServer, settings["management.listen"], "management.listen"),
    operator: await listen(operator.server, settings["operator.listen"], "operator.listen"),
    metrics: await listen(probeServer, settings["metrics.listen"], "metrics.listen"),
  };
  const listening = Object.entries(addresses).map(([name, address]) => [name, addressText(address)]);
  log.info({ event: "listening", mode: settings.mode, ...Object.fromEntries(listening) }, "listening");

  const drain = async (): Promise<void> => {
    leaving = true;
    const seconds = settings["shutdown.drain_seconds"];
    log.info({ event: "draining", seconds }, `unready, and answering for ${seconds} s more`);
    await sleep(seconds * SECOND.ms);
  };
  const close = async (): Promise<void> => {
    leaving = true;
    // The stores last, since the Checks in flight still need them.
    await Promise.all([grpc.close(), closeWhenIdle(managementServer)]);
    operator.close();
    probeServer.close();
    probeServer.closeAllConnections();
    stopping.abort();
    await replica.close();
  };
  return { health: replica.health, addresses, drain, close };
}
