import { isDeepStrictEqual } from "node:util";
import type { Config } from "../config/config.js";
import type { ConfigWatcher } from "../config/config-watcher.js";
import { InputError } from "../config/problems.js";
import { needsRestart } from "../config/schema.js";
import { causeOf } from "../operator/outage.js";
import { repeat } from "../timing/repeat.js";
import type { Replica } from "./replica.js";

const WATCH_MS = 500;

/** Applies changes to the settings and routes, when the files change and on SIGHUP, until `stop`. */
export function reloadOnChange(watcher: ConfigWatcher, replica: Replica, stop: AbortSignal): void {
  const failed = (error: unknown): void => {
    replica.metrics.reloads.failed++;
    replica.log.error({ event: "reload_failed" }, `the last good settings and routes stay in force: ${causeOf(error)}`);
  };
  const reload = (): void => {
    try {
      apply(watcher.load(), replica);
    } catch (error) {
      failed(error);
    }
  };
  process.on("SIGHUP", reload);
  stop.addEventListener("abort", () => process.off("SIGHUP", reload));
  void repeat(WATCH_MS, stop, async () => (watcher.hasChanged() ? reload() : undefined), failed);
}

function apply(next: Config, replica: Replica): void {
  const { config: previous, log } = replica;
  const valueIn = (config: Config, name: string): unknown => config.given.get(name)?.value;
  const names = [...new Set([...previous.given.keys(), ...next.given.keys()])];
  const changed = names.filter((name) => !isDeepStrictEqual(valueIn(previous, name), valueIn(next, name)));

  // A file cut short is often still valid YAML, but it rarely keeps these.
  const lost = changed.filter((name) => /\.url$|^trust\.proxy\.enabled$/.test(name) && !next.given.has(name));
  if (lost.length > 0) {
    throw new InputError(lost.map((name) => ({ where: name, message: "is no longer set; is the file half-written?" })));
  }

  replica.reconfigure(next);
  replica.metrics.reloads.applied++;
  for (const name of changed) {
    if (needsRestart(name)) {
      log.warn({ event: "restart_needed", setting: name }, `${name} has changed, and takes effect at the next start`);
    } else {
      const [before = null, after = null] = [valueIn(previous, name), valueIn(next, name)];
      log.info({ event: "audit", what: "setting", id: name, by: "reload", before, after }, `${name} changed`);
    }
  }
  log.info({ event: "reloaded", routes: next.routes.length }, "settings and routes reloaded");
}
