import { once } from "node:events";
import { createServer } from "node:net";
import type { Logger } from "pino";
import { withDeadline } from "../base/deadline.js";
import { until } from "../base/loops.js";
import { InputError } from "../base/problems.js";
import type { Config } from "../config/config.js";
import { ConfigWatcher } from "../config/config-watcher.js";
import { faultsInOperatorAccess, faultsInSyncCredential, syncCredentialOf } from "../config/requirements.js";
import { SETTING_NAMES, type Settings } from "../config/schema.js";
import { obpAuthorities } from "../config/tls-files.js";
import { addressText } from "../config/values.js";
import { localEnvoyConfig } from "../demo/envoy-config.js";
import { EnvoyProcess } from "../demo/envoy-process.js";
import { ENVOY } from "../demo/envoy-program.js";
import { findProgram } from "../demo/programs.js";
import { SampleObp } from "../demo/sample-obp/sample-obp.js";
import { callsToTry, fillShowcase } from "../demo/sample-obp/showcase.js";
import { obpsLimiters } from "../listeners/operator/doctor/obp-checks.js";
import { ObpCannotName } from "../obp/generations.js";
import { SyncSession } from "../obp/sync-session.js";
import { failureOf, type Health } from "../replica/health.js";
import { startServer } from "../server.js";
import { createLog } from "../telemetry/log.js";
import { obpUrlIn, withObp } from "./obp-access.js";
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

/** Through the environment, which outranks the file, so that it lasts through a reload. */
const QUOTA_LEFT_TO_OBP = { LIMITER_USE_CONSUMER_LIMITS: "false", LIMITER_OBP_SYNC_ENABLED: "false" };
/** So that beside Envoy's default port, the console is where the other commands look for it. */
const CONSOLE_PORT_OFFSET = 2;
const SLOW_START_MS = 3000;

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
  const environment = { ...process.env };
  const watcher = new ConfigWatcher({ file: options.config, environment });
  const asGiven = watcher.load();
  const namedObp = obpNamed(options, asGiven.settings);
  const program = await findProgram(ENVOY, stop);

  const noQuota = namedObp && (await Promise.race([whyNoQuota(namedObp, asGiven), whenAborted(stop)]));
  stop.throwIfAborted();
  if (noQuota) Object.assign(environment, QUOTA_LEFT_TO_OBP);
  const config = watcher.load();

  const sample = namedObp === undefined ? await new SampleObp().start() : undefined;
  if (sample) started.push(() => sample.stop());
  const obpUrl = namedObp ?? sample?.url ?? "";
  const settings = {
    ...(await withFreePorts(config, options.port)),
    "obp.url": obpUrl,
    ...NO_TLS,
    ...(sample && fillShowcase(sample.directory)),
  };
  print(...describe(settings, sample !== undefined));
  if (noQuota) {
    print(
      "",
      `${noQuota.reason}.`,
      "So the quota is left to OBP, and the limiter runs its penalties, self-service limits and login limits.",
      `To have it keep the quota too, ${noQuota.remedy}. Then start this again.`,
      "",
    );
  }

  const log = createLog(config.given.has("log.level") ? settings["log.level"] : "warn");
  // Filling an embedded store changes no record, and would print a line for each of OBP's.
  const resumeAudit = settings["mongodb.url"] === undefined ? pauseAudit(log) : undefined;
  const server = await startServer({ ...config, settings }, watcher, log);
  started.push(() => server.close());
  print(
    `Console: http://${addressText(server.addresses.operator)}/`,
    `Metrics: http://${addressText(server.addresses.metrics)}/metrics`,
    `For status, limits, penalty and the other commands: export OBP_LIMITER_URL=http://${addressText(server.addresses.operator)}`,
  );
  // The first mirror of a large OBP takes minutes.
  const notice = setTimeout(() => print(`Not ready yet: ${server.health.waitingFor().join("; ")}`), SLOW_START_MS);
  await until(() => server.health.waitingFor().length === 0, stop).finally(() => clearTimeout(notice));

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

  resumeAudit?.();
  const unreachable = failureOf(server.health.parts().OBP);
  if (unreachable)
    print(`OBP does not answer at ${obpUrl}, so no caller can be identified: ${unreachable.message.trim()}`);
  else await warnOfObpsLimiters(server.health);
  const address = `http://127.0.0.1:${envoy.port}`;
  print("", ...(sample ? [...callsToTry(address), ""] : []), `ready ${address}`);
  const failure = await Promise.race([whenAborted(stop), envoy.ended]);
  if (failure !== undefined) throw new Error(`Envoy stopped: ${failure}`);
}

/** Call it before the audit log is made from `log`, and the result to let that write. */
function pauseAudit(log: Logger): () => void {
  const paused: Logger[] = [];
  log.onChild = (child: Logger): void => {
    if (child.bindings().event !== "audit") return;
    child.level = "silent";
    paused.push(child);
  };
  return () => {
    for (const child of paused) child.level = "info";
  };
}

function obpNamed(options: UpOptions, settings: Settings): string | undefined {
  const url = obpUrlIn(options.obp, settings);
  const faults = [...(url === undefined ? [] : faultsInSyncCredential(settings)), ...faultsInOperatorAccess(settings)];
  // The mirror deletes what OBP does not list, and the sample lists none of a real OBP's records.
  if (url === undefined && syncCredentialOf(settings) !== undefined) {
    faults.push("a sync credential is set but no OBP is named; pass --obp or set obp.url");
  }
  if (faults.length > 0)
    throw new InputError(faults.map((message) => ({ where: options.config ?? "settings", message })));
  return url;
}

/** Why the limiter cannot keep the quota before this OBP. Undefined if it can, or if OBP does not answer. */
async function whyNoQuota(url: string, { settings, given }: Config): Promise<ObpCannotName | undefined> {
  if (!settings.use_consumer_limits || settings.mode === "off") return undefined;
  const credential = syncCredentialOf(settings);
  const asksForQuota = [...given.keys()].some((name) => /^(use_consumer_limits$|rate_limiting_per_)/.test(name));
  return withObp(url, settings, async (obp, generation) => {
    const { name, namingScope } = await generation.detect();
    if (credential !== undefined) await generation.requirePrepared(new SyncSession(credential, obp, Date.now));
    if (credential !== undefined || namingScope === undefined || asksForQuota) return undefined;
    return new ObpCannotName(
      `${url} is of generation ${name}, and with no obp.sync credential it cannot be seen whether it is prepared`,
      "run `obp-limiter obp prepare`, and set obp.sync.username, obp.sync.password and obp.sync.consumer_key",
    );
  }).catch((error: unknown) => (error instanceof ObpCannotName ? error : undefined));
}

/** The console has the same port at each start, unless that is taken, so that a bookmark or an open page keeps working. */
async function withFreePorts({ settings, given }: Config, envoysPort: number): Promise<Settings> {
  const usual = envoysPort + CONSOLE_PORT_OFFSET;
  const consolePort = envoysPort !== 0 && (await isFree(usual)) ? usual : 0;
  const unset = SETTING_NAMES.filter((name) => name.endsWith(".listen") && !given.has(name));
  const addresses = unset.map((name) => [
    name,
    { host: "127.0.0.1", port: name === "operator.listen" ? consolePort : 0 },
  ]);
  return { ...settings, ...Object.fromEntries(addresses) };
}

/** OBP counts a look-up against its own quota, so it would refuse a caller before the limiter does. */
async function warnOfObpsLimiters({ connections, config }: Health): Promise<void> {
  const asked = obpsLimiters(connections, config).catch(() => undefined);
  const finding = await withDeadline(asked, SLOW_START_MS, () => undefined);
  if (finding?.result === "problem") print("", `${finding.detail}, so callers may be refused early: ${finding.fix}.`);
}

async function isFree(port: number): Promise<boolean> {
  try {
    const server = createServer().listen(port, "127.0.0.1");
    await once(server, "listening");
    await once(server.close(), "close");
    return true;
  } catch {
    return false;
  }
}

function describe(settings: Settings, isSample: boolean): string[] {
  const noMirror = settings["obp.sync.enabled"] ? "no obp.sync credential" : "obp.sync.enabled is false";
  return [
    `OBP: ${isSample ? "a sample, at " : ""}${settings["obp.url"]}`,
    `Counters: ${settings["redis.url"] ? "in Redis" : "embedded, since there is no redis.url"}`,
    `Records: ${settings["mongodb.url"] ? "in MongoDB" : "embedded, since there is no mongodb.url"}`,
    settings.use_consumer_limits
      ? `Mirror of OBP's records: ${syncCredentialOf(settings) ? "on" : `off (${noMirror}), so they are not enforced`}`
      : "Quota: left to OBP",
  ];
}
