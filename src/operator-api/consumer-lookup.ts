import { loadedView, usagesOf } from "../service/consumer-reports.js";
import type { Replica } from "../service/replica.js";
import { forEachInTurns } from "../timing/in-turns.js";
import { invalid, notFound } from "./failures.js";

const HOLDS_UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

export interface Named {
  readonly id: string;
  /** Set when the limiter knows nothing of it, so that it may be a misspelt name. */
  readonly doubt?: string;
}

/** An id comes before a name. Names are known from OBP's records and from look-ups, so OBP need not be up. */
export async function findConsumer(replica: Replica, idOrName: string): Promise<Named> {
  const id = idOrName.trim();
  if (id === "") throw invalid("name a Consumer, by its id or its name");
  const view = loadedView(replica);
  if (view.of(id)?.length || (await usagesOf(replica, id))?.some(({ count }) => count > 0)) return { id };
  const unknown = { id, doubt: `no record, counter or name of a Consumer ${id} is known` };
  // Anyone can name an application after another's id.
  if (HOLDS_UUID.test(id)) return unknown;

  const name = id.toLowerCase();
  const ids = new Set(await replica.names.idsNamed(name));
  await forEachInTurns(
    view,
    ({ consumerName, consumerId }) => consumerName?.toLowerCase() === name && ids.add(consumerId),
  );
  const [first, second] = ids;
  if (second !== undefined)
    throw invalid(`several Consumers are named ${id}; use one of ${[...ids].slice(0, 10).join(", ")}`);
  return first === undefined ? unknown : { id: first };
}

/** For a command that would report success on a misspelt name, and change nothing that was meant. */
export async function findKnownConsumer(replica: Replica, idOrName: string): Promise<Named> {
  const consumer = await findConsumer(replica, idOrName);
  // A UUID may be that of a Consumer that has not called yet.
  if (consumer.doubt !== undefined && !HOLDS_UUID.test(consumer.id)) throw notFound(consumer.doubt);
  return consumer;
}

export function notesOn({ doubt }: Named): string[] {
  return doubt === undefined ? [] : [`${doubt}, so it is taken as an id`];
}
