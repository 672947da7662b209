import { CallReader } from "../caller/call-reader.js";
import { Certificates } from "../caller/certificates.js";
import { ClientAddresses } from "../caller/client-address.js";
import type { Config } from "../config/config.js";
import { addressSettingsOf, rulesOf } from "../config/rules.js";
import type { Policy } from "../envoy/check.js";
import type { Metrics } from "../operator/metrics.js";
import { Pipeline, type World } from "../policy/pipeline.js";
import { RouteTable } from "../routes/route-table.js";

export function policyOf(config: Config, world: World, metrics: Metrics): Policy {
  const { settings, routes } = config;
  const { ignoredHeaders } = metrics;
  const rules = rulesOf(config);
  metrics.addScopes(config.scopes.keys());
  const reader = new CallReader(
    new RouteTable(routes),
    new ClientAddresses(addressSettingsOf(settings), () => ignoredHeaders.forwarded_address++),
    new Certificates(settings["trust.certificate.peers"], () => ignoredHeaders.certificate++),
  );
  return { rules, reader, pipeline: new Pipeline(rules, world), ietfHeaders: settings["headers.ietf"] };
}
