import { until } from "../base/loops.js";
import { InputError } from "../base/problems.js";
import type { Config } from "../config/config.js";
import { ConfigWatcher } from "../config/config-watcher.js";
import { faultsInOperatorAccess, faultsInSyncCredential, syncCredentialOf } from "../config/requirements.js";
import { SETTING_NAMES, type Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import { addressText, origin } from "../config/values.js";
import { localEnvoyConfig } from "../demo/envoy-config.js";
import { EnvoyProcess } from "../demo/envoy-process.js";
import { ENVOY } from "../demo/envoy-program.js";
import { findProgram } from "../demo/programs.js";
import { SampleObp } from "../demo/sample-obp/sample-obp.js";
import { callsToTry, fillShowcase } from "../demo/sample-obp/showcase.js";
import { failureOf } from "../replica/health.js";
import { startServer } from "../server.js";
import { createLog } from "../telemetry/log.js";
import { print } from "./output.js";
import { adviseOnPort } from "./port-in-use.js";
import { stopSignal, whenAborted } from "./stop-signal.js";

interface UpOptions {
  readonly obp?: string;
  readonly port: number;
  readonly config?: string;
}

/** Everything is on loopback, and Envoy has the shipped config. */
const NO_TLS = { "tls.listeners": [] };

export async function up(options: UpOptions): Promise<void> {
  const stop = stopSignal();
  const started: (() => Promise<void>)[] = [];
  try {
    await run(options, stop, started);
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    for (const end of started.reverse()) await end();
  }
}

/** Adds to `started` a way to end each thing that it starts. */
async function run(options: UpOptions, stop: AbortSignal, started: (() => Promise<void>)[]): Promise<void> {
  const watcher = new ConfigWatcher({ file: options.config, environment: process.env });
  const config = watcher.load();
  const namedObp = obpNamed(options, config.settings);
  const program = await findProgram(ENVOY, stop);

  const sample = namedObp === undefined ? await new SampleObp().start() : undefined;
  if (sample) started.push(() => sample.stop());
  const obpUrl = namedObp ?? sample?.url ?? "";
  const settings = {
    ...withFreePorts(config),
    "obp.url": obpUrl,
    ...NO_TLS,
    ...(sample && fillShowcase(sample.directory)),
  };
  print(...describe(settings, sample !== undefined));

  const log = createLog(config.given.has("log.level") ? settings["log.level"] : "warn");
  const server = await startServer({ ...config, settings }, watcher, log);
  started.push(() => server.close());
  print(
    `Console: http://${addressText(server.addresses.operator)}/`,
    `Metrics: http://${addressText(server.addresses.metrics)}/metrics`,
    `For status, limits, penalty and the other commands: export OBP_LIMITER_URL=http://${addressText(server.addresses.operator)}`,
  );
  await until(() => server.health.waitingFor().length === 0, stop);

  const limiters = [server.addresses];
  const envoy = new EnvoyProcess(
    program,
    localEnvoyConfig({
      port: options.port,
      limiters,
      obpUrl,
      obpGrpcPort: sample?.grpcPort,
      obpAuthorities: obpAuthorities(settings),
      certificatePeers: settings["trust.certificate.peers"],
    }),
  );
  started.push(() => envoy.stop());
  await envoy.listening(stop).catch(adviseOnPort(options.port));
  await until(async () => (await envoy.stat("cluster.limiter.membership_healthy")) === 1, stop);
  await until(async () => (await envoy.stat("cluster.limiter_management.membership_healthy")) === 1, stop);

  const unreachable = failureOf(server.health.parts().OBP);
  if (unreachable)
    print(`OBP does not answer at ${obpUrl}, so no caller can be identified: ${unreachable.message.trim()}`);
  const address = `http://127.0.0.1:${envoy.port}`;
  print("", ...(sample ? [...callsToTry(address), ""] : []), `ready ${address}`);
  const failure = await Promise.race([whenAborted(stop), envoy.ended]);
  if (failure !== undefined) throw new Error(`Envoy stopped: ${failure}`);
}

function obpNamed(options: UpOptions, settings: Settings): string | undefined {
  const { data, error } = origin.optional().safeParse(options.obp);
  if (error) throw new InputError(error.issues.map(({ message }) => ({ where: "--obp", message })));
  const url = data ?? settings["obp.url"];
  const faults = [...(url === undefined ? [] : faultsInSyncCredential(settings)), ...faultsInOperatorAccess(settings)];
  // The mirror deletes what OBP does not list, and the sample lists none of a real OBP's records.
  if (url === undefined && syncCredentialOf(settings) !== undefined) {
    faults.push("a sync credential is set but no OBP is named; pass --obp or set obp.url");
  }
  if (faults.length > 0)
    throw new InputError(faults.map((message) => ({ where: options.config ?? "settings", message })));
  return url;
}

function withFreePorts({ settings, given }: Config): Settings {
  const unset = SETTING_NAMES.filter((name) => name.endsWith(".listen") && !given.has(name));
  return { ...settings, ...Object.fromEntries(unset.map((name) => [name, { host: "127.0.0.1", port: 0 }])) };
}

function describe(settings: Settings, isSample: boolean): string[] {
  const noMirror = settings["obp.sync.enabled"] ? "no obp.sync credential" : "obp.sync.enabled is false";
  return [
    `OBP: ${isSample ? "a sample, at " : ""}${settings["obp.url"]}`,
    `Counters: ${settings["redis.url"] ? "in Redis" : "embedded, since there is no redis.url"}`,
    `Records: ${settings["mongodb.url"] ? "in MongoDB" : "embedded, since there is no mongodb.url"}`,
    `Mirror of OBP's records: ${syncCredentialOf(settings) ? "on" : `off (${noMirror}), so they are not enforced`}`,
  ];
}
