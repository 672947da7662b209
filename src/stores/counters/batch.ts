import type { Calendar } from "../../policy/calendar.js";
import type { GroupCharge, Quota, Tally } from "../../policy/counting.js";
import { isFull } from "../../policy/counting.js";
import type { Script } from "../redis/connection.js";
import type { Demand, Link } from "./take-script.js";
import { LINK, packBoundaries, packDemands, readTally } from "./take-script.js";

/** Keeps one script call near a millisecond of Redis's time. */
const MAX_DEMANDS = 256;

/** Calls that are alike, and so share a demand. */
interface Entry extends Demand {
  readonly position: number;
  calls: number;
  group: Entry | undefined;
}

/** A group's charge, with the key of its subject. */
export interface KeyedCharge extends Omit<GroupCharge, "subject"> {
  readonly key: string;
}

/** The calls that share one script call. Each subject's calls are decided in the order in which they came. */
export class Batch {
  private readonly entries: Entry[] = [];
  /** By key. Its order is that of the script's keys. */
  private readonly latest = new Map<string, Entry>();
  private calendar: Calendar | undefined;
  private settle: (reply: Promise<Buffer>) => void = () => undefined;
  private readonly reply = new Promise<Buffer>((resolve) => {
    this.settle = resolve;
  });

  /** A batch has one calendar, which changes only with a reload. */
  accepts({ calendar }: Quota): boolean {
    return this.entries.length < MAX_DEMANDS && (calendar === undefined || calendar === (this.calendar ?? calendar));
  }

  take(key: string, quota: Quota, cost: number, charge: KeyedCharge | undefined): Promise<Tally> {
    const link = charge?.enforced ? LINK.needsRoomInNext : LINK.none;
    const last = this.latest.get(key);
    const isAlike =
      last?.quota === quota &&
      last.calls > 0 &&
      last.cost === cost &&
      last.link === link &&
      last.group?.quota === charge?.quota &&
      (charge === undefined || last.group === this.latest.get(charge.key));
    const entry = isAlike ? last : this.add(key, quota, cost, link);
    if (charge !== undefined) entry.group ??= this.add(charge.key, charge.quota, cost, LINK.followsPrevious);
    const { group } = entry;
    const nth = ++entry.calls;
    if (group === undefined) return this.reply.then((bytes) => readTally(bytes, entry.position, entry, nth));
    group.calls++;
    return this.reply.then((bytes) => {
      const { admitted, usages } = readTally(bytes, entry.position, entry, nth);
      return { admitted, usages, group: readTally(bytes, group.position, group, nth) };
    });
  }

  async peek(key: string, quota: Quota): Promise<Tally> {
    const entry = this.add(key, quota, 1, LINK.none);
    const { usages } = readTally(await this.reply, entry.position, entry, 0);
    return { admitted: !usages.some(isFull), usages };
  }

  send(script: Script<Buffer>, now: number): void {
    const boundaries = this.calendar === undefined ? [] : [packBoundaries(this.calendar, now)];
    this.settle(script([...this.latest.keys()], [packDemands(this.entries), ...boundaries]));
  }

  private add(key: string, quota: Quota, cost: number, link: Link): Entry {
    const place = this.latest.get(key)?.key ?? this.latest.size + 1;
    const entry = { key: place, quota, calls: 0, cost, link, position: this.entries.length, group: undefined };
    this.entries.push(entry);
    this.latest.set(key, entry);
    this.calendar ??= quota.calendar;
    return entry;
  }
}
