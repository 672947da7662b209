import { InputError } from "../base/problems.js";
import { MAX_IMPORTED, RecordImport } from "../stores/records/record-import.js";
import type { Document } from "../stores/records/stored-record.js";
import type { WriteOptions } from "../telemetry/audit.js";
import { type Consumers, type FoundConsumer, looksLikeId, unknownConsumer } from "./consumers.js";
import type { Overrides } from "./overrides.js";
import type { RecordsChange } from "./record-editor.js";
import type { Records } from "./records.js";
import { invalid, ServiceError } from "./service-error.js";

export interface Entry {
  readonly place: string;
  readonly isOverride: boolean;
  readonly document: Document;
}

/** One import: takes records and overrides as they arrive, and writes nothing unless all of them are good. */
export class Importer {
  private readonly imported = new RecordImport();
  private readonly find: (idOrName: string) => Promise<FoundConsumer>;
  private readonly found = new Map<string, FoundConsumer | ServiceError>();
  private count = 0;
  private forced = 0;

  constructor(
    private readonly records: Records,
    private readonly overrides: Overrides,
    private readonly consumers: Consumers,
    private readonly force: boolean,
  ) {
    this.find = consumers.finder();
  }

  async add(entries: readonly Entry[]): Promise<void> {
    this.count += entries.length;
    if (this.count > MAX_IMPORTED) throw invalid(`an import has at most ${MAX_IMPORTED} records`);
    const names = new Set(entries.map(({ document }) => consumerIn(document)));
    await Promise.all([...names].filter((name) => name && !looksLikeId(name)).map((name) => this.lookUp(name)));

    const { imported } = this;
    for (const { place, isOverride, document } of entries) {
      const consumer = this.found.get(consumerIn(document));
      const fault = this.faultIn(consumer, document.group);
      const resolved = consumer && "id" in consumer ? { ...document, consumer_id: consumer.id } : document;
      if (fault !== undefined) imported.refuse(place, document, fault);
      else if (isOverride) imported.addOverride(resolved, place);
      else imported.addRecord(resolved, place);
    }
  }

  async finish(options: WriteOptions): Promise<RecordsChange> {
    const { imported, records, overrides } = this;
    if (imported.problems.length > 0) throw invalid(new InputError(imported.problems).message);
    const planned = await overrides.planImport(imported.overrides.map(({ value }) => value));
    const hasOverrides = imported.overrides.length > 0;
    // Overrides alone need neither MongoDB nor the mirror.
    const change =
      hasOverrides && imported.records.length === 0
        ? {
            added: 0,
            updated: 0,
            removed: 0,
            unchanged: 0,
            records: [],
            consumers: [],
            notes: [],
            dryRun: options.dryRun,
          }
        : await records.import(imported, options);
    if (!options.dryRun) await planned.write(options.author);
    const forced = this.forced === 0 ? [] : [`Consumers that are not known, and are taken as ids: ${this.forced}`];
    const notes = [...forced, ...change.notes, ...planned.notes, ...(hasOverrides ? overrides.notes() : [])];
    return hasOverrides ? { ...change, noEffect: false, notes, overrides: planned.counts } : { ...change, notes };
  }

  private async lookUp(name: string): Promise<void> {
    if (this.found.has(name)) return;
    try {
      const consumer = await this.find(name);
      if (consumer.doubt !== undefined) this.forced++;
      this.found.set(name, consumer);
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      this.found.set(name, error);
    }
  }

  private faultIn(consumer: FoundConsumer | ServiceError | undefined, group: unknown): string | undefined {
    if (consumer instanceof ServiceError) return consumer.message;
    if (this.force) return undefined;
    if (consumer?.doubt !== undefined) return unknownConsumer(consumer.doubt);
    return typeof group === "string" ? this.consumers.faultInGroup(group) : undefined;
  }
}

function consumerIn({ consumer_id, consumer_name }: Document): string {
  return String(consumer_id || consumer_name || "").trim();
}
