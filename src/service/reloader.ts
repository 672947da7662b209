import { isDeepStrictEqual } from "node:util";
import type { Config } from "../config/config.js";
import type { ConfigWatcher } from "../config/config-watcher.js";
import { InputError } from "../config/problems.js";
import { needsRestart, SECRETS } from "../config/schema.js";
import type { Author } from "../operator/audit.js";
import { causeOf } from "../operator/outage.js";
import { routeText } from "../routes/route-table.js";
import { repeat } from "../timing/repeat.js";
import type { Replica } from "./replica.js";

const WATCH_MS = 500;
const RELOAD: Author = { by: "a reload" };

/** Applies changes to the settings and routes, when the files change and on SIGHUP, until `stop`. */
export function reloadOnChange(watcher: ConfigWatcher, replica: Replica, stop: AbortSignal): void {
  const failed = (error: unknown): void => {
    replica.metrics.reloads.failed++;
    replica.reloadFailing = true;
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
  replica.reloadFailing = false;
  for (const name of changed) {
    if (needsRestart(name)) {
      log.warn({ event: "restart_needed", setting: name }, `${name} has changed, and takes effect at the next start`);
    } else {
      const [before, after] = [previous, next].map((config) =>
        SECRETS.includes(name) ? "(secret)" : (valueIn(config, name) ?? Reflect.get(config.settings, name)),
      );
      replica.audit({ what: "setting", id: name, before, after }, RELOAD);
    }
  }
  auditRoutes(previous.routes.map(routeText), next.routes.map(routeText), replica);
  log.info(
    { event: "reloaded", mode: next.settings.mode, overridden_by_environment: next.overridden },
    "settings and routes reloaded",
  );
}

/** Shows the routes that went and those that came. Both are empty when only the order changed. */
function auditRoutes(before: readonly string[], after: readonly string[], { audit }: Replica): void {
  if (isDeepStrictEqual(before, after)) return;
  const [had, has] = [new Set(before), new Set(after)];
  const change = { before: before.filter((route) => !has.has(route)), after: after.filter((route) => !had.has(route)) };
  audit({ what: "routes", id: "routes_file", ...change }, RELOAD);
}
