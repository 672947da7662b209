import { ConsumerListSchema } from "../gen/obp/limiter/v1/operator_pb.js";
import { type ClientOptions, show, withOperator } from "./operator-client.js";
import { print, printTable, remark } from "./output.js";

export async function listConsumers(
  search: string | undefined,
  options: ClientOptions & { readonly limit?: number },
): Promise<void> {
  const answer = await withOperator(options, (operator) => operator.listConsumers({ search, limit: options.limit }));
  show(options, ConsumerListSchema, answer, ({ consumers, total }) => {
    if (total === 0) return print("No such Consumer has a record or has called.");
    printTable(
      ["CONSUMER", "NAME", "RECORDS"],
      consumers.map(({ consumerId, consumerName = "", hasRecords }) => [
        consumerId,
        consumerName,
        hasRecords ? "yes" : "no",
      ]),
    );
    if (total > consumers.length) remark(`These are ${consumers.length} of ${total}. Give more of the name.`);
  });
}
