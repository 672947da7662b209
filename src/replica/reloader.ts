import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { repeat } from "../base/loops.js";
import { causeOf } from "../base/outage.js";
import { InputError } from "../base/problems.js";
import type { Config } from "../config/config.js";
import type { ConfigWatcher } from "../config/config-watcher.js";
import { needsRestart, SECRETS } from "../config/schema.js";
import { routeText } from "../request/routes/route-table.js";
import type { Audit, Author } from "../telemetry/audit.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { ActiveConfig } from "./active-config.js";

const WATCH_MS = 500;
const RELOAD: Author = { by: "a reload" };

/** Applies changes to the settings and routes, when the files change and on SIGHUP. */
export class Reloader {
  constructor(
    private readonly watcher: ConfigWatcher,
    private readonly config: ActiveConfig,
    private readonly metrics: Metrics,
    private readonly audit: Audit,
    private readonly log: Logger,
  ) {}

  start(stop: AbortSignal): void {
    process.on("SIGHUP", this.reload);
    stop.addEventListener("abort", () => process.off("SIGHUP", this.reload));
    void repeat(WATCH_MS, stop, async () => (this.watcher.hasChanged() ? this.reload() : undefined), this.onError);
  }

  private readonly reload = (): void => {
    try {
      this.apply(this.watcher.load());
    } catch (error) {
      this.onError(error);
    }
  };

  private readonly onError = (error: unknown): void => {
    this.metrics.reloads.failed++;
    this.config.reloadFailing = true;
    this.log.error({ event: "reload_failed" }, `the last good settings and routes stay in force: ${causeOf(error)}`);
  };

  private apply(next: Config): void {
    const { log } = this;
    const previous = this.config.current;
    const valueIn = (config: Config, name: string): unknown => config.given.get(name)?.value;
    const names = [...new Set([...previous.given.keys(), ...next.given.keys()])];
    const changed = names.filter((name) => !isDeepStrictEqual(valueIn(previous, name), valueIn(next, name)));

    // A file cut short is often still valid YAML, but it rarely keeps these.
    const lost = changed.filter((name) => /\.url$|^trust\.proxy\.enabled$/.test(name) && !next.given.has(name));
    if (lost.length > 0) {
      throw new InputError(
        lost.map((name) => ({ where: name, message: "is no longer set; is the file half-written?" })),
      );
    }

    this.config.replace(next);
    this.metrics.reloads.applied++;
    this.config.reloadFailing = false;
    for (const name of changed) {
      if (needsRestart(name)) {
        log.warn({ event: "restart_needed", setting: name }, `${name} has changed, and takes effect at the next start`);
      } else {
        const [before, after] = [previous, next].map((config) =>
          SECRETS.includes(name) ? "(secret)" : (valueIn(config, name) ?? Reflect.get(config.settings, name)),
        );
        this.audit({ what: "setting", id: name, before, after }, RELOAD);
      }
    }
    auditRoutes(previous.routes.map(routeText), next.routes.map(routeText), this.audit);
    log.info(
      { event: "reloaded", mode: next.settings.mode, overridden_by_environment: next.overridden },
      "settings and routes reloaded",
    );
  }
}

/** Shows the routes that went and those that came. Both are empty when only the order changed. */
function auditRoutes(before: readonly string[], after: readonly string[], audit: Audit): void {
  if (isDeepStrictEqual(before, after)) return;
  const [had, has] = [new Set(before), new Set(after)];
  const change = { before: before.filter((route) => !has.has(route)), after: after.filter((route) => !had.has(route)) };
  audit({ what: "routes", id: "routes_file", ...change }, RELOAD);
}
