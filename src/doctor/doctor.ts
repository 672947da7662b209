import type { ListenAddress } from "../config/values.js";
import { causeOf } from "../operator/outage.js";
import type { Replica } from "../service/replica.js";
import { withDeadline } from "../timing/deadline.js";
import { identityEndpoint, obpsLimiters, selfServiceScopes, syncRole } from "./obp-checks.js";
import { type Outcome, problem } from "./outcome.js";
import { checkAnswers, mongoIndexes, redisEviction } from "./own-checks.js";

const PATIENCE_MS = 20_000;

/** Checks a deployment from inside a replica, which has the credentials and the view of the network that matter. */
export function diagnose(replica: Replica, check: ListenAddress): Promise<(Outcome & { check: string })[]> {
  const reachObp = "check obp.url, and that OBP is running";
  const checks: [name: string, run: () => Promise<Outcome>, fixIfItFails: string][] = [
    ["OBP's identity endpoint", () => identityEndpoint(replica), reachObp],
    ["The sync credential", () => syncRole(replica), `check the obp.sync credential; ${reachObp}`],
    ["OBP's own limiters", () => obpsLimiters(replica), reachObp],
    ["OBP's self-service scopes", () => selfServiceScopes(replica), reachObp],
    ["Check", () => checkAnswers(replica, check), "check grpc.listen"],
    ["Redis", () => redisEviction(replica), "check redis.url, and that Redis is running"],
    ["MongoDB", () => mongoIndexes(replica), "check mongodb.url, and that MongoDB is running"],
  ];
  return Promise.all(
    checks.map(async ([name, run, fix]) => {
      const outcome = run().catch((error: unknown) => problem(causeOf(error), fix));
      return { check: name, ...(await withDeadline(outcome, PATIENCE_MS, () => problem("no answer in time", fix))) };
    }),
  );
}
