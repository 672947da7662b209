import { until } from "../base/loops.js";
import { InputError } from "../base/problems.js";
import { ConfigWatcher } from "../config/config-watcher.js";
import { missingForServe } from "../config/requirements.js";
import { startServer } from "../server.js";
import { createLog } from "../telemetry/log.js";
import { stopSignal, whenAborted } from "./stop-signal.js";

export async function serve(options: { config?: string; embedded?: boolean }): Promise<void> {
  const stop = stopSignal();
  const watcher = new ConfigWatcher({ file: options.config, environment: process.env });
  const config = watcher.load();
  const missing = missingForServe(config.settings, options.embedded ? "embedded" : "shared");
  if (missing.length > 0)
    throw new InputError(missing.map((message) => ({ where: options.config ?? "settings", message })));

  const log = createLog(config.settings["log.level"]);
  const server = await startServer(config, watcher, log);
  until(() => server.health.waitingFor().length === 0, stop).then(
    () => log.info({ event: "ready" }, "ready"),
    () => undefined,
  );
  await whenAborted(stop);
  // Someone who presses Ctrl-C has no traffic to hand over.
  if (stop.reason === "SIGTERM") await server.drain();
  await server.close();
  log.info({ event: "stopped" }, "stopped");
  // A TLS handshake that never ends, or a request that hangs, would keep the process alive.
  setTimeout(() => process.exit(), 100).unref();
}
