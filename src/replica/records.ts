import { randomUUID } from "node:crypto";
import { iso } from "../base/instant.js";
import type { ActiveLimits } from "../policy/active-limits.js";
import { activeLimits, granularityMs } from "../policy/active-limits.js";
import type { Limits } from "../policy/periods.js";
import { BLOCKED, PERIODS, UNLIMITED } from "../policy/periods.js";
import { planRaise } from "../policy/raise.js";
import type { OverrideView } from "../stores/overrides/override-view.js";
import type { RecordImport } from "../stores/records/record-import.js";
import type { RecordSync } from "../stores/records/record-sync.js";
import type { StoredRecord } from "../stores/records/stored-record.js";
import { localRecord, sameRecord } from "../stores/records/stored-record.js";
import type { WriteOptions } from "../telemetry/audit.js";
import type { ActiveConfig } from "./active-config.js";
import type { Consumers, ForceOptions } from "./consumers.js";
import { notesOn } from "./consumers.js";
import { maskNotes } from "./effects.js";
import { planImport } from "./import-plan.js";
import type { RecordsChange } from "./record-editor.js";
import { RecordEditor } from "./record-editor.js";
import { conflict, invalid, notFound, ServiceError } from "./service-error.js";

/** What OBP gives a subscription that has no end. */
const NO_END = Date.UTC(2100, 0);

export interface RecordTerms {
  readonly limits: Partial<Limits>;
  readonly from: number | undefined;
  readonly to: number | undefined;
}

/** Reads all records, and changes the local ones. Reading throws until the records have loaded. */
export class Records {
  private readonly editor: RecordEditor;

  constructor(
    private readonly config: ActiveConfig,
    private readonly sync: RecordSync,
    private readonly overrides: OverrideView,
    private readonly consumers: Consumers,
  ) {
    this.editor = new RecordEditor(config, sync, overrides);
  }

  all(): Iterable<StoredRecord> {
    return this.sync.loadedView();
  }

  of(consumerId: string): readonly StoredRecord[] {
    return this.sync.loadedView().of(consumerId) ?? [];
  }

  /** Active records, then those to come, soonest first, then those that have ended, latest first. */
  activeFirst(consumerId: string): StoredRecord[] {
    const records = this.of(consumerId);
    const now = Date.now();
    const active = new Set(activeLimits({ records, overrides: [] }, now, this.config.rules.consumer).ids);
    const others = records.filter(({ id }) => !active.has(id));
    return [
      ...records.filter(({ id }) => active.has(id)),
      ...others.filter(({ from }) => from > now).sort((a, b) => a.from - b.from),
      ...others.filter(({ from }) => from <= now).sort((a, b) => b.to - a.to),
    ];
  }

  get(id: string): StoredRecord | undefined {
    return this.sync.store.view.get(id);
  }

  get isMirrored(): boolean {
    return this.sync.session !== undefined;
  }

  /** Mirrors a change that OBP has just made to these Consumers' records. */
  catchUp(consumerIds: Iterable<string>): Promise<void> {
    return this.sync.catchUp(consumerIds);
  }

  /** The same when OBP does not say whose records it changed. */
  catchUpByPoll(): Promise<void> {
    return this.sync.catchUpByPoll();
  }

  add(
    idOrName: string,
    recordId: string | undefined,
    terms: RecordTerms,
    options: WriteOptions & ForceOptions,
  ): Promise<RecordsChange> {
    const { editor } = this;
    return editor.edit(options, async (view) => {
      const consumer = await this.consumers.findKnown(idOrName, options);
      const id = recordId?.trim() || randomUUID();
      if (editor.localCopies(view, id).length > 0)
        throw new ServiceError("already_exists", `there is a record ${id} already`);
      const { from = Date.now(), to = NO_END, limits } = terms;
      const record = inOrder(localRecord({ id, consumerId: consumer.id, from, to }, limits));
      return { changes: [editor.changeTo(view, record)], notes: notesOn(consumer) };
    });
  }

  /** What `terms` leave out stays as it is. */
  update(id: string, terms: RecordTerms, options: WriteOptions): Promise<RecordsChange> {
    const { editor } = this;
    return editor.edit(options, async (view) => {
      const old = editor.localCopies(view, id)[0]?.record;
      if (old === undefined) throw notFound(`there is no record ${id}`);
      const { from = old.from, to = old.to, limits } = terms;
      const record = inOrder({ ...old, from, to, limits: { ...old.limits, ...limits } });
      return sameRecord(record, old) ? { changes: [], unchanged: 1 } : { changes: [editor.changeTo(view, record)] };
    });
  }

  remove(id: string, options: WriteOptions): Promise<RecordsChange> {
    return this.editor.edit(options, async (view) => {
      // Every copy, or the next would take its place.
      const copies = this.editor.localCopies(view, id, "DELETE");
      if (copies.length === 0) throw notFound(`there is no record ${id}`);
      return { changes: copies.map(({ key, record }) => ({ key, before: record, after: undefined })) };
    });
  }

  import(imported: RecordImport, options: WriteOptions): Promise<RecordsChange> {
    return this.editor.edit(options, (view) => planImport(imported, view, this.editor));
  }

  /** Adds the records that make `wanted` the Consumer's limits for a while. */
  raise(idOrName: string, wanted: Partial<Limits>, forMs: number, options: WriteOptions): Promise<RecordsChange> {
    return this.editor.edit(options, async (view) => {
      const consumer = await this.consumers.findKnown(idOrName);
      const consumerId = consumer.id;
      const rules = this.config.rules.consumer;
      const from = Date.now();
      // Rounded as the record will be, so that the plan covers all of the time in which it is active.
      const step = granularityMs(rules);
      const until = Math.ceil((from + forMs) / step) * step;
      const records = view.of(consumerId) ?? [];
      const notes = [
        ...notesOn(consumer),
        ...checkRaise(activeLimits({ records, overrides: [] }, from, rules), wanted),
      ];

      const raises = planRaise(records, wanted, { from, until }, rules);
      const changes = raises.map(({ limits, ...dates }) =>
        this.editor.changeTo(view, localRecord({ id: `raise-${randomUUID()}`, consumerId, ...dates }, limits)),
      );
      if (raises.length > 1)
        notes.push("other records start or end meanwhile, so each stretch has a record of its own");
      if (raises.length > 0) return { changes, notes: [...notes, `it lasts until ${iso(until)}`] };
      // With no change, the editor has no effect to report on.
      const masks = this.overrides.of(consumerId).flatMap((override) => {
        const masked = PERIODS.filter(({ name }) => wanted[name] !== undefined && override.limits[name] !== undefined);
        return maskNotes(override, masked, from, until);
      });
      notes.push(masks.length === 0 ? "those are the limits already" : "its records grant that already", ...masks);
      return { changes, notes };
    });
  }
}

function inOrder(record: StoredRecord): StoredRecord {
  if (record.to < record.from)
    throw invalid(`the record would end at ${iso(record.to)}, before it starts at ${iso(record.from)}`);
  return record;
}

/** Throws when no record can give `wanted`. Otherwise gives what the operator may not expect. */
function checkRaise({ limits: had, ids }: ActiveLimits, wanted: Partial<Limits>): string[] {
  return PERIODS.flatMap(({ name }) => {
    const target = wanted[name];
    if (target === undefined)
      return had[name] === BLOCKED ? [`the limit per ${name} is 0, so the Consumer is still blocked`] : [];
    if (had[name] === UNLIMITED)
      return target === UNLIMITED ? [] : [`there was no limit per ${name}, so this lowers it`];
    if (target >= had[name]) return [];
    if (ids.length === 0)
      return target === UNLIMITED ? [] : [`the limit per ${name} was ${had[name]}, so this lowers it`];
    throw conflict(
      `the Consumer's records grant ${had[name]} per ${name}, and another can only add to that; use \`limits set\`, or change one of ${ids.slice(0, 10).join(", ")}`,
    );
  });
}
