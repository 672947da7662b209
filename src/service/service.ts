import type { Logger } from "pino";
import type { Config } from "../config/config.js";
import type { ConfigWatcher } from "../config/config-watcher.js";
import { addressText, type ListenAddress, reachable } from "../config/values.js";
import { GrpcListener } from "../envoy/grpc-listener.js";
import { createManagementServer } from "../management/management-listener.js";
import { createProbeServer } from "../operator/probes.js";
import { createOperatorServer } from "../operator-api/operator-listener.js";
import { openCounterStores } from "./counter-stores.js";
import { tuneHeap } from "./heap.js";
import { closeWhenIdle, listen } from "./listen.js";
import { reloadOnChange } from "./reloader.js";
import { Replica } from "./replica.js";

export interface Service {
  readonly replica: Replica;
  readonly addresses: Readonly<Record<"grpc" | "management" | "operator" | "metrics", ListenAddress>>;
  close(): Promise<void>;
}

/** A replica with its listeners. Resolves once they listen, which may be before it is ready. */
export async function startService(config: Config, watcher: ConfigWatcher, log: Logger): Promise<Service> {
  tuneHeap();
  const { settings } = config;
  const stopping = new AbortController();
  const stores = await openCounterStores(settings, log, stopping.signal);
  const replica = new Replica(config, stores, log, stopping.signal);
  reloadOnChange(watcher, replica, stopping.signal);

  let closing = false;
  const waitingFor = (): string[] => (closing ? ["shutting down"] : replica.waitingFor());
  const grpc = new GrpcListener(replica, () => waitingFor().length === 0);
  const probes = createProbeServer(replica.metrics.registry, waitingFor);
  const management = createManagementServer(replica, () => waitingFor().length === 0);
  const grpcAddress = await listen(grpc.server, settings["grpc.listen"], "grpc.listen");
  const operator = createOperatorServer(replica, reachable(grpcAddress));
  const addresses = {
    grpc: grpcAddress,
    management: await listen(management, settings["management.listen"], "management.listen"),
    operator: await listen(operator.server, settings["operator.listen"], "operator.listen"),
    metrics: await listen(probes, settings["metrics.listen"], "metrics.listen"),
  };
  const listening = Object.entries(addresses).map(([name, address]) => [name, addressText(address)]);
  log.info({ event: "listening", mode: settings.mode, ...Object.fromEntries(listening) }, "listening");

  const close = async (): Promise<void> => {
    closing = true;
    // The stores last, since the Checks in flight still need them.
    await Promise.all([grpc.close(), closeWhenIdle(management)]);
    operator.close();
    probes.close().closeAllConnections();
    stopping.abort();
    await replica.close();
  };
  return { replica, addresses, close };
}
