import { suggestion } from "../base/problems.js";
import { forEachInSlices } from "../base/slices.js";
import type { ConsumerNames } from "../obp/identities/consumer-names.js";
import type { ActiveLimits, Override } from "../policy/active-limits.js";
import { activeLimits } from "../policy/active-limits.js";
import { COUNT_ONLY } from "../policy/consumer-quota.js";
import type { CounterStore, Usage } from "../policy/counting.js";
import { HOUR, NO_LIMITS } from "../policy/periods.js";
import { consumerSubject, groupSubject } from "../policy/subjects.js";
import type { OverrideView } from "../stores/overrides/override-view.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { Audit, Author } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import { invalid, notFound } from "./service-error.js";

const HOLDS_UUID = /^\S*[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

export interface FoundConsumer {
  readonly id: string;
  /** Set when the limiter knows nothing of it, so that it may be a misspelt name. */
  readonly doubt?: string;
  /** Set with `doubt` when Redis, which may know it, is down. */
  readonly cannotTell?: boolean;
}

export interface ForceOptions {
  /** Takes a Consumer that is not known as an id. */
  readonly force?: boolean;
}

export function notesOn({ doubt }: FoundConsumer): string[] {
  return doubt === undefined ? [] : [`${doubt}, so it is taken as an id`];
}

/** Such text is always an id: it may be of a Consumer that has not called yet, and anyone can name an app after one. */
export function looksLikeId(text: string): boolean {
  return HOLDS_UUID.test(text);
}

/** With `--force` as the way out. */
export function unknownConsumer(doubt: string): string {
  return `${doubt}; if it is the id of a Consumer that has not called yet, pass --force`;
}

/** What the limiter knows of a Consumer: its name, its limits and its counters. */
export class Consumers {
  constructor(
    private readonly config: ActiveConfig,
    private readonly records: RecordSync,
    private readonly overrides: OverrideView,
    private readonly counters: CounterStore,
    private readonly names: ConsumerNames,
    private readonly audit: Audit,
  ) {}

  /** An id comes before a name. Names are known from OBP's records and from look-ups, so OBP need not be up. */
  find(idOrName: string): Promise<FoundConsumer> {
    return this.finder()(idOrName);
  }

  /** As `find`, for many: it reads the names in the records only once. */
  finder(): (idOrName: string) => Promise<FoundConsumer> {
    let namesInRecords: Promise<Map<string, Set<string>>> | undefined;
    return async (idOrName) => {
      const id = idOrName.trim();
      if (id === "") throw invalid("name a Consumer, by its id or its name");
      if (this.records.store.view.of(id)?.length || this.overrides.of(id).length > 0) return { id };
      const usages = await Promise.all(this.counted().map((group) => this.usages(id, group)));
      if (usages.some((windows) => windows?.some(({ count }) => count > 0))) return { id };
      if ((await this.names.namesOf([id]))[0] !== undefined) return { id };
      const unknown = usages.includes(undefined)
        ? { id, doubt: `Redis is down, and no record is of a Consumer ${id}`, cannotTell: true }
        : { id, doubt: `no record, counter or name of a Consumer ${id} is known` };
      if (looksLikeId(id)) return unknown;

      const name = id.toLowerCase();
      namesInRecords ??= this.namesInRecords();
      const ids = new Set([...(await this.names.idsNamed(name)), ...((await namesInRecords).get(name) ?? [])]);
      const [first, second] = ids;
      if (second !== undefined)
        throw invalid(`several Consumers are named ${id}; use one of ${[...ids].slice(0, 10).join(", ")}`);
      return first === undefined ? unknown : { id: first };
    };
  }

  /** For a command that would report success on a misspelt name, and change nothing that was meant. */
  async findKnown(idOrName: string, options?: ForceOptions): Promise<FoundConsumer> {
    const consumer = await this.find(idOrName);
    const { id, doubt, cannotTell } = consumer;
    if (doubt === undefined || looksLikeId(id) || options?.force) return consumer;
    const message = options?.force === undefined ? doubt : unknownConsumer(doubt);
    const cause = this.records.waitingFor();
    if (cannotTell || cause !== undefined) throw new Error(cause === undefined ? message : `${message} (${cause})`);
    throw notFound(message);
  }

  nameOf(consumerId: string): string | undefined {
    return this.records.store.view.of(consumerId)?.find((record) => record.consumerName)?.consumerName;
  }

  get groups(): string[] {
    return [...this.config.rules.consumer.groups.keys()];
  }

  faultInGroup(group: string | undefined): string | undefined {
    const { groups } = this;
    if (group === undefined || groups.includes(group)) return undefined;
    return `no route has the group ${JSON.stringify(group)}${suggestion(group, groups)}`;
  }

  /** Now, or in the UTC hour that holds `inHour`. Throws while the records that would decide them have not loaded. */
  activeLimits(consumerId: string, inHour?: number, group?: string): ActiveLimits {
    const now = Date.now();
    const overrides = this.overrides.of(consumerId).filter(({ until }) => until > now);
    if (this.config.rules.consumer.enabled && overrides.length === 0) this.records.loadedView();
    return this.enforcedLimits(
      consumerId,
      overrides,
      instantOfReport(inHour),
      group,
      inHour === undefined ? undefined : "hour",
    );
  }

  /** What a call at `at` would meet, were these the Consumer's overrides. */
  enforcedLimits(
    consumerId: string,
    overrides: readonly Override[],
    at: number,
    group: string | undefined,
    granularity = this.config.rules.consumer.granularity,
  ): ActiveLimits {
    const rules = { ...this.config.rules.consumer, granularity };
    if (group !== undefined)
      return activeLimits(
        { records: [], overrides },
        at,
        rules,
        rules.groups.get(group) ?? { name: group, limits: NO_LIMITS },
      );
    // As in OBP, nothing stored is consulted while the quota is off.
    if (!rules.enabled) return activeLimits({ records: [], overrides: [] }, at, rules);
    const records = this.records.store.view.of(consumerId);
    return activeLimits({ records: records ?? [], overrides }, at, records ? rules : { ...rules, defaults: NO_LIMITS });
  }

  notesOnRecords(): string[] {
    const cause = this.records.waitingFor();
    return cause === undefined ? [] : [`only overrides limit a Consumer's quota for now, since ${cause}`];
  }

  /** One for each period. Undefined while Redis is down. */
  usages(consumerId: string, group?: string): Promise<readonly Usage[] | undefined> {
    return this.counters.peek(subjectOf(consumerId, group), COUNT_ONLY).then(
      ({ usages }) => usages,
      () => undefined,
    );
  }

  /** Each of a Consumer's sets of counters: the quota's, which has no group, and then every group's. */
  counted(): (string | undefined)[] {
    return [undefined, ...this.groups];
  }

  async resetCounters(consumerId: string, groups: readonly (string | undefined)[], author: Author): Promise<void> {
    for (const group of groups) {
      const usages = (await this.usages(consumerId, group)) ?? [];
      await this.counters.reset(subjectOf(consumerId, group));
      if (group !== undefined && usages.every(({ count }) => count === 0)) continue;
      const counts = Object.fromEntries(usages.map(({ window, count }) => [window.period.name, count]));
      this.audit({ what: "counters", id: consumerId, before: { group, ...counts }, after: null }, author);
    }
  }

  /** Ids by name, in lower case. */
  private async namesInRecords(): Promise<Map<string, Set<string>>> {
    const ids = new Map<string, Set<string>>();
    await forEachInSlices(this.records.store.view, ({ consumerName, consumerId }) => {
      const name = consumerName?.toLowerCase();
      if (name !== undefined) ids.set(name, (ids.get(name) ?? new Set<string>()).add(consumerId));
    });
    return ids;
  }
}

/** This hour is reported as it is now, or the report would miss a suspension that began a minute ago. */
export function instantOfReport(inHour: number | undefined): number {
  const now = Date.now();
  return inHour === undefined || Math.floor(inHour / HOUR.ms) === Math.floor(now / HOUR.ms) ? now : inHour;
}

export function subjectOf(consumerId: string, group: string | undefined): string {
  const subject = consumerSubject(consumerId);
  return group === undefined ? subject : groupSubject(group, subject);
}
