import { ConfigWatcher } from "../config/config-watcher.js";
import { InputError } from "../config/problems.js";
import { missingForServe } from "../config/requirements.js";
import { createLog } from "../operator/log.js";
import { startService } from "../service/service.js";
import { until } from "../timing/until.js";
import { stopSignal, whenAborted } from "./stop-signal.js";

export async function serve(options: { config?: string; embedded?: boolean }): Promise<void> {
  const stop = stopSignal();
  const watcher = new ConfigWatcher({ file: options.config, environment: process.env });
  const config = watcher.load();
  const missing = missingForServe(config.settings, options.embedded ? "embedded" : "shared");
  if (missing.length > 0)
    throw new InputError(missing.map((message) => ({ where: options.config ?? "settings", message })));

  const log = createLog(config.settings["log.level"]);
  const service = await startService(config, watcher, log);
  until(() => service.replica.waitingFor().length === 0, stop).then(
    () => log.info({ event: "ready" }, "ready"),
    () => undefined,
  );
  await whenAborted(stop);
  // Someone who presses Ctrl-C has no traffic to hand over.
  if (stop.reason === "SIGTERM") await service.drain();
  await service.close();
  log.info({ event: "stopped" }, "stopped");
  // A TLS handshake that never ends, or a request that hangs, would keep the process alive.
  setTimeout(() => process.exit(), 100).unref();
}
