import { loadConfig } from "../config/config.js";
import { rulesOf } from "../config/rules.js";
import { PERIODS, UNLIMITED } from "../policy/periods.js";
import { hiddenRoutes } from "../request/routes/hidden-routes.js";
import { describeRoute } from "../request/routes/route-table.js";
import { print, printJson, printTable } from "./output.js";

export function printRoutes(file: string | undefined, options: { json?: boolean }): void {
  const config = loadConfig({ file, environment: process.env });
  const rules = rulesOf(config);
  const { enabled, scopes } = rules.selfService;
  const groups = Array.from(rules.consumer.groups.values(), ({ name, mode, limits }) => ({
    group: name,
    mode,
    ...Object.fromEntries(PERIODS.map((period) => [`per_${period.name}`, limits[period.name]])),
  }));
  const limits = [...scopes].map(([scope, { mode, perAddress, global }]) => ({
    scope,
    mode: enabled ? mode : "off",
    per_minute: perAddress.minute,
    per_hour: perAddress.hour,
    per_day: perAddress.day,
    global_per_hour: global.hour,
  }));
  const hidden = new Set(hiddenRoutes(config.routes).map(({ route }) => route));
  const inForce = config.routes.filter((route) => !hidden.has(route));
  if (options.json) {
    const routes = inForce.map(({ methods, path, scope, login, exempt, group, cost, deletesChannel, source }) => ({
      method: methods,
      path,
      self_service: scope,
      auth: login,
      exempt,
      group,
      cost,
      deletes_channel: deletesChannel,
      source,
    }));
    printJson({ routes, scopes: limits, groups });
    return;
  }
  printTable(
    ["METHOD", "PATH", "LIMITED BY", "SOURCE"],
    inForce.map((route) => [route.methods?.join(",") ?? "any", route.path, describeRoute(route), route.source]),
  );
  print("", "The first match wins. Any other call is limited by the quota.", "");
  printTable(["SCOPE", "MODE", "PER MINUTE", "PER HOUR", "PER DAY", "GLOBAL PER HOUR"], limits.map(cells));
  if (groups.length === 0) return;
  print("");
  printTable(["GROUP", "MODE", ...PERIODS.map(({ name }) => `PER ${name.toUpperCase()}`)], groups.map(cells));
}

function cells(row: object): string[] {
  return Object.values(row).map((value) => (value === UNLIMITED ? "no limit" : `${value}`));
}
