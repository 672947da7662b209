import { StatusSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { EXIT } from "./exit-codes.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { printFields } from "./output.js";
import { timeText } from "./tables.js";

export async function showStatus(options: ClientOptions): Promise<void> {
  const status = await withOperator(options, (operator) => operator.getStatus({}));
  show(options, StatusSchema, status, ({ parts, waitingFor, failOpens }) => {
    const causes = Object.entries(failOpens).filter(([, count]) => count > 0);
    printFields([
      ["Version", status.version],
      ["Ready", waitingFor.length === 0 ? "yes" : `no: ${waitingFor.join("; ")}`],
      ["Mode", status.mode],
      ["Settings version", status.settingsVersion],
      ...parts.map(({ name, state, cause }) => [name, cause ? `${state}: ${cause}` : state] as const),
      ["OBP's generation", status.obpGeneration ?? "not known"],
      ["Last mirror", timeText(status.lastMirror) || "never"],
      ["Records", `${status.records}`],
      ["Penalties", `${status.penalties}`],
      [
        "Fail-opens",
        `${causes.map(([cause, count]) => `${count} (${cause})`).join(", ") || "none"} since ${timeText(status.startedAt)}`,
      ],
    ]);
  });
  if (status.waitingFor.length > 0 || status.parts.some(({ state }) => state === "failing"))
    process.exitCode = EXIT.failed;
}
