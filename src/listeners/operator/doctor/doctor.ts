import { withDeadline } from "../../../base/deadline.js";
import { causeOf } from "../../../base/outage.js";
import type { ListenAddress } from "../../../config/values.js";
import type { ActiveConfig } from "../../../replica/active-config.js";
import type { Health } from "../../../replica/health.js";
import type { HeaderReadings } from "../../../request/client-address.js";
import { clientAddress } from "./address-check.js";
import { type Finding, problem } from "./finding.js";
import { identityEndpoint, obpsLimiters, selfServiceScopes, syncRole } from "./obp-checks.js";
import { checkAnswers, mongoIndexes, redisKeepsData } from "./own-checks.js";
import { zerosAfterUpgrade } from "./record-checks.js";

const TIMEOUT_MS = 20_000;

/** Checks a deployment from inside a replica, which has the credentials and the view of the network that matter. */
export async function diagnose(
  health: Health,
  config: ActiveConfig,
  check: ListenAddress,
  readings: HeaderReadings,
): Promise<(Finding & { check: string })[]> {
  const { connections } = health;
  // The checks depend on OBP's generation. If that cannot be found, the first of them says why.
  await connections.generation.detect().catch(() => undefined);
  const reachObp = "check obp.url, and that OBP is running";
  const checks: [name: string, run: () => Promise<Finding>, fixIfItFails: string][] = [
    ["OBP's identity endpoint", () => identityEndpoint(connections, config), reachObp],
    ["The sync credential", () => syncRole(connections, config), `check the obp.sync credential; ${reachObp}`],
    ["OBP's own limiters", () => obpsLimiters(connections, config), reachObp],
    ["OBP's self-service scopes", () => selfServiceScopes(connections, config), reachObp],
    ["Check", () => checkAnswers(health, config, check), "check grpc.listen"],
    ["Redis", () => redisKeepsData(connections), "check redis.url, and that Redis is running"],
    ["The client's address", async () => clientAddress(config.settings, readings), "check trust.proxy"],
    ["MongoDB", () => mongoIndexes(connections), "check mongodb.url, and that MongoDB is running"],
    ["Limits of 0", () => zerosAfterUpgrade(connections), "check mongodb.url, and that MongoDB is running"],
  ];
  return Promise.all(
    checks.map(async ([name, run, fix]) => {
      const finding = run().catch((error: unknown) => problem(causeOf(error), fix));
      return { check: name, ...(await withDeadline(finding, TIMEOUT_MS, () => problem("no answer in time", fix))) };
    }),
  );
}
