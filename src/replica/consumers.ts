import { forEachInSlices } from "../base/slices.js";
import type { ConsumerNames } from "../obp/identities/consumer-names.js";
import type { ActiveLimits } from "../policy/active-limits.js";
import { activeLimits } from "../policy/active-limits.js";
import { COUNT_ONLY } from "../policy/consumer-quota.js";
import type { CounterStore, Usage } from "../policy/counting.js";
import { consumerSubject } from "../policy/subjects.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { Audit, Author } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { invalid, notFound } from "./service-error.js";

const HOLDS_UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

export interface FoundConsumer {
  readonly id: string;
  /** Set when the limiter knows nothing of it, so that it may be a misspelt name. */
  readonly doubt?: string;
}

export function notesOn({ doubt }: FoundConsumer): string[] {
  return doubt === undefined ? [] : [`${doubt}, so it is taken as an id`];
}

/** What the limiter knows of a Consumer: its name, its limits and its counters. */
export class Consumers {
  constructor(
    private readonly config: ActiveConfig,
    private readonly records: RecordSync,
    private readonly counters: CounterStore,
    private readonly names: ConsumerNames,
    private readonly audit: Audit,
  ) {}

  /** An id comes before a name. Names are known from OBP's records and from look-ups, so OBP need not be up. */
  async find(idOrName: string): Promise<FoundConsumer> {
    const id = idOrName.trim();
    if (id === "") throw invalid("name a Consumer, by its id or its name");
    const view = this.records.loadedView();
    if (view.of(id)?.length || (await this.usages(id))?.some(({ count }) => count > 0)) return { id };
    const unknown = { id, doubt: `no record, counter or name of a Consumer ${id} is known` };
    // Anyone can name an application after another's id.
    if (HOLDS_UUID.test(id)) return unknown;

    const name = id.toLowerCase();
    const ids = new Set(await this.names.idsNamed(name));
    await forEachInSlices(
      view,
      ({ consumerName, consumerId }) => consumerName?.toLowerCase() === name && ids.add(consumerId),
    );
    const [first, second] = ids;
    if (second !== undefined)
      throw invalid(`several Consumers are named ${id}; use one of ${[...ids].slice(0, 10).join(", ")}`);
    return first === undefined ? unknown : { id: first };
  }

  /** For a command that would report success on a misspelt name, and change nothing that was meant. */
  async findKnown(idOrName: string): Promise<FoundConsumer> {
    const consumer = await this.find(idOrName);
    // A UUID may be that of a Consumer that has not called yet.
    if (consumer.doubt !== undefined && !HOLDS_UUID.test(consumer.id)) throw notFound(consumer.doubt);
    return consumer;
  }

  nameOf(consumerId: string): string | undefined {
    return this.records.store.view.of(consumerId)?.find((record) => record.consumerName)?.consumerName;
  }

  /** Now, or in the whole UTC hour that holds `inHour`. */
  activeLimits(consumerId: string, inHour?: number): ActiveLimits {
    const rules = this.config.rules.consumer;
    // As in OBP, records are not consulted while the quota is off.
    const records = rules.enabled ? (this.records.loadedView().of(consumerId) ?? []) : [];
    return activeLimits(
      { records, overrides: [] },
      inHour ?? Date.now(),
      inHour === undefined ? rules : { ...rules, granularity: "hour" },
    );
  }

  /** One for each period. Undefined while Redis is down. */
  usages(consumerId: string): Promise<readonly Usage[] | undefined> {
    return this.counters.peek(consumerSubject(consumerId), COUNT_ONLY).then(
      ({ usages }) => usages,
      () => undefined,
    );
  }

  async resetCounters(consumerId: string, author: Author): Promise<void> {
    const before = (await this.usages(consumerId))?.map(({ window, count }) => [window.period.name, count]);
    await this.counters.reset(consumerSubject(consumerId));
    this.audit({ what: "counters", id: consumerId, before: Object.fromEntries(before ?? []), after: null }, author);
  }
}
