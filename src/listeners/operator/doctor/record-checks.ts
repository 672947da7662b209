import type { Connections } from "../../../replica/health.js";
import { type Finding, ok, warning } from "./finding.js";

export async function zerosAfterUpgrade({ records }: Connections): Promise<Finding> {
  const blocked = await records.blockedByUpgrade();
  if (blocked.length === 0) return ok("no Consumer is blocked by a 0 that meant no limit on an older OBP");
  return warning(
    `since OBP was upgraded, a 0 that meant no limit blocks ${blocked.join(", ")}`,
    "in OBP, change each 0 that should mean no limit to -1",
  );
}
