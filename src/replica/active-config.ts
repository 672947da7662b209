import { hash } from "node:crypto";
import type { Config } from "../config/config.js";
import { rulesOf } from "../config/rules.js";
import type { Settings } from "../config/schema.js";
import { needsRestart, SECRETS } from "../config/schema.js";
import type { Rules } from "../policy/pipeline.js";
import { routeText } from "../request/routes/route-table.js";

/** The settings and routes in force. A reload replaces them, so read them anew for each use. */
export class ActiveConfig {
  rules: Rules;
  /** Whether the files on disk are not those in force. */
  reloadFailing = false;
  private readonly listeners: (() => void)[] = [];

  constructor(public current: Config) {
    this.rules = rulesOf(current);
  }

  get settings(): Settings {
    return this.current.settings;
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** The settings that take a restart stay as they are. */
  replace(next: Config): void {
    const inUse = Object.entries(this.settings).filter(([name]) => needsRestart(name));
    const reloaded = Object.entries(next.settings).filter(([name]) => !needsRestart(name));
    this.current = { ...next, settings: Object.fromEntries([...reloaded, ...inUse]) as Settings };
    this.rules = rulesOf(this.current);
    for (const listener of this.listeners) listener();
  }

  /** A hash of what the rules and routes mean, not of how they are written. Replicas that agree have the same. */
  version(): string {
    const { settings, scopes, groups, routes } = this.current;
    const rules = Object.entries(settings).filter(([name]) => !needsRestart(name) && !SECRETS.includes(name));
    const text = JSON.stringify([rules, [...scopes], [...groups], routes.map(routeText)], (_, value) =>
      typeof value === "bigint" ? `${value}` : value,
    );
    return hash("sha256", text).slice(0, 12);
  }
}
