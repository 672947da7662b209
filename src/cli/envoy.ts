import { resolve } from "node:path";
import { InputError } from "../base/problems.js";
import { ConfigWatcher } from "../config/config-watcher.js";
import type { Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import { addressText, origin } from "../config/values.js";
import { localEnvoyConfig } from "../demo/envoy-config.js";
import { EnvoyProcess } from "../demo/envoy-process.js";
import { ENVOY } from "../demo/envoy-program.js";
import { findProgram } from "../demo/programs.js";
import { print } from "./output.js";
import { adviseOnPort } from "./port-in-use.js";
import { stopSignal, whenAborted } from "./stop-signal.js";

interface EnvoyOptions {
  readonly config?: string;
  readonly obp?: string;
  readonly port: number;
  readonly accessLog?: string;
}

export async function runEnvoy(options: EnvoyOptions): Promise<void> {
  const stop = stopSignal();
  const { settings } = new ConfigWatcher({ file: options.config, environment: process.env }).load();
  const faults = faultsInListeners(settings);
  if (faults.length > 0)
    throw new InputError(faults.map((message) => ({ where: options.config ?? "settings", message })));
  const obpUrl = obpUrlOf(options, settings);
  const config = localEnvoyConfig({
    port: options.port,
    limiters: [{ grpc: settings["grpc.listen"], management: settings["management.listen"] }],
    obpUrl,
    obpAuthorities: obpAuthorities(settings),
    certificatePeers: settings["trust.certificate.peers"],
    accessLog: options.accessLog && resolve(options.accessLog),
  });
  const envoy = new EnvoyProcess(await findProgram(ENVOY, stop), config, ["--file-flush-interval-msec", "500"]);
  try {
    await envoy.listening(stop).catch(adviseOnPort(options.port));
    const found = (await envoy.stat("cluster.limiter.membership_healthy")) > 0;
    print(
      `OBP: ${obpUrl}`,
      `Limiter: ${addressText(settings["grpc.listen"])}${found ? "" : ", which is not ready; until it is, calls may go unchecked"}`,
      `ready http://127.0.0.1:${envoy.port}`,
    );
    const failure = await Promise.race([whenAborted(stop), envoy.ended]);
    if (failure !== undefined) throw new Error(`Envoy stopped: ${failure}`);
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    await envoy.stop();
  }
}

function obpUrlOf(options: EnvoyOptions, settings: Settings): string {
  const given = options.obp ?? settings["obp.url"];
  if (given === undefined)
    throw new InputError([
      { where: "--obp", message: "name an OBP, or pass --config with settings that have obp.url" },
    ]);
  const { data, error } = origin.safeParse(given);
  if (error) throw new InputError(error.issues.map(({ message }) => ({ where: "--obp", message })));
  return data;
}

/** Each would leave Envoy running, with every call unchecked. */
function faultsInListeners(settings: Settings): string[] {
  return (["grpc", "management"] as const).flatMap((listener) => {
    const address = settings[`${listener}.listen`];
    if ("port" in address && address.port === 0)
      return [`${listener}.listen must name a port, or Envoy cannot find it`];
    if (settings["tls.cert_file"] !== undefined && settings["tls.listeners"].includes(listener))
      return [`the ${listener} listener uses TLS, for which Envoy needs a config of your own; see docs/tls.md`];
    return [];
  });
}
