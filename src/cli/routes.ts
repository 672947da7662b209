import { loadConfig } from "../config/config.js";
import { rulesOf } from "../config/rules.js";
import { UNLIMITED } from "../policy/periods.js";
import { hiddenRoutes } from "../request/routes/hidden-routes.js";
import { describeRoute } from "../request/routes/route-table.js";
import { print, printJson, printTable } from "./output.js";

export function printRoutes(file: string | undefined, options: { json?: boolean }): void {
  const config = loadConfig({ file, environment: process.env });
  const { enabled, scopes } = rulesOf(config).selfService;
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
    const routes = inForce.map(({ methods, path, scope, login, exempt, deletesChannel, source }) => ({
      method: methods,
      path,
      self_service: scope,
      auth: login,
      exempt,
      deletes_channel: deletesChannel,
      source,
    }));
    printJson({ routes, scopes: limits });
    return;
  }
  printTable(
    ["METHOD", "PATH", "LIMITED BY", "SOURCE"],
    inForce.map((route) => [route.methods?.join(",") ?? "any", route.path, describeRoute(route), route.source]),
  );
  print("", "The first match wins. Any other call is limited by the quota.", "");
  printTable(
    ["SCOPE", "MODE", "PER MINUTE", "PER HOUR", "PER DAY", "GLOBAL PER HOUR"],
    limits.map((row) => Object.values(row).map((value) => (value === UNLIMITED ? "no limit" : `${value}`))),
  );
}
