import { setTimeout as sleep } from "node:timers/promises";
import type { Filter } from "mongodb";
import { repeat } from "../../base/loops.js";
import { SECOND } from "../../policy/periods.js";
import { type Collections, type StateDocument, THE_STATE } from "./mongo-collections.js";
import type { ApplyPoll, FetchOrder, Poll, ZeroState } from "./record-store.js";

/** A replica or a MongoDB that dies in the middle of a fetch holds up the next for no longer than this. */
const LEASE_MS = 10 * SECOND.ms;

/** MongoDB's clock decides, so that the replicas need not agree on the time. */
const fromNow = (ms: number): object => ({ $add: ["$$NOW", Math.round(ms)] });
/** A missing date sorts first. */
const hasPassed = (field: string, agoMs = 0): object => ({ $lte: [field, fromNow(-agoMs)] });
/** At least the time, so that the numbers still rise after the database is dropped or restored. */
const NEXT_NUMBER = { $max: [{ $add: ["$fetch_number", 1] }, { $toLong: "$$NOW" }] };

/** What the order needs of the records. */
export interface OrderedRecords {
  refresh(): Promise<void>;
  /** Runs `apply` on a view that has been checked against MongoDB, and then saves what MongoDB still lacks. */
  repairing<T>(apply: () => Promise<T>): Promise<T>;
  hasObpRecords(): boolean;
}

/** The order of fetches among all replicas, kept in the state document. */
export class MongoFetchOrder implements FetchOrder {
  constructor(
    private readonly collections: Collections,
    private readonly records: OrderedRecords,
  ) {}

  async pollIfDue(intervalMs: number, poll: Poll): Promise<boolean> {
    const due = { $expr: { $and: [hasPassed("$fetched_at", intervalMs), hasPassed("$rest_until")] } };
    const number = await this.take(due, {
      fetched_at: "$$NOW",
      poll_number: NEXT_NUMBER,
      rest_until: fromNow(LEASE_MS),
    });
    if (number === undefined) return false;
    await this.holding(
      { poll_number: number },
      "rest_until",
      () => poll.run(number),
      () => fromNow(poll.restMs()),
    );
    return true;
  }

  async takeNumber(): Promise<number> {
    const number = await this.take({}, {});
    if (number === undefined) throw new Error("rate_limits_state has just been dropped");
    return number;
  }

  async applyPoll(number: number, apply: ApplyPoll): Promise<void> {
    const { state, fetched } = this.collections;
    await this.applying(number, { applied_number: number }, async () => {
      await fetched.deleteMany({ number: { $lt: number } });
      const overtaken = new Set((await fetched.find().toArray()).map(({ _id }) => _id));
      const last = await this.zeroState();
      const zeros = await this.records.repairing(() => apply(overtaken, last));
      await state.updateOne(
        { ...THE_STATE, applied_number: number },
        {
          $currentDate: { mirrored_at: true },
          $set: {
            mirrored_number: number,
            mirrored_any: this.records.hasObpRecords(),
            zero_is_unlimited: zeros.zeroIsUnlimited,
            blocked_by_upgrade: [...zeros.blockedByUpgrade],
          },
        },
      );
    });
    await this.records.refresh();
  }

  async applyConsumer(number: number, consumerId: string, apply: () => Promise<void>): Promise<boolean> {
    const { fetched } = this.collections;
    let isApplied = false;
    await this.applying(number, {}, async () => {
      const last = await fetched.findOneAndUpdate({ _id: consumerId }, { $max: { number } }, { upsert: true });
      if (last !== null && last.number > number) return;
      await this.records.refresh();
      await apply();
      isApplied = true;
    });
    return isApplied;
  }

  async zeroState(): Promise<ZeroState | undefined> {
    const state = await this.collections.state.findOne(THE_STATE, { projection: { recent: 0 } });
    const { zero_is_unlimited: zeroIsUnlimited, blocked_by_upgrade: blockedByUpgrade = [] } = state ?? {};
    return zeroIsUnlimited === undefined ? undefined : { zeroIsUnlimited, blockedByUpgrade };
  }

  private async take(when: Filter<StateDocument>, fields: object): Promise<number | undefined> {
    const { state } = this.collections;
    await state.updateOne(THE_STATE, { $setOnInsert: { applied_number: 0 } }, { upsert: true });
    const taken = await state.findOneAndUpdate(
      { ...THE_STATE, ...when },
      [{ $set: { fetch_number: NEXT_NUMBER, ...fields } }],
      { returnDocument: "after", projection: { fetch_number: 1 } },
    );
    return taken?.fetch_number;
  }

  /** Waits for any other fetch to be written, and then does the work, unless a later poll has been applied. */
  private async applying(number: number, fields: object, work: () => Promise<void>): Promise<void> {
    const { state } = this.collections;
    const notOvertaken = { ...THE_STATE, applied_number: { $not: { $gte: number } } };
    const free = { ...notOvertaken, $expr: hasPassed("$applying_until") };
    const lease = [{ $set: { applying_number: number, applying_until: fromNow(LEASE_MS), ...fields } }];
    while ((await state.updateOne(free, lease)).matchedCount === 0) {
      if ((await state.countDocuments(notOvertaken)) === 0) return;
      await sleep(50);
    }
    await this.holding({ applying_number: number }, "applying_until", work, () => "$$REMOVE");
  }

  /** Renews the lease in `field` until the work ends, and then gives the field its last value. */
  private async holding(
    owner: Filter<StateDocument>,
    field: keyof StateDocument,
    work: () => Promise<void>,
    lastValue: () => unknown,
  ): Promise<void> {
    const set = async (value: unknown): Promise<void> =>
      void (await this.collections.state.updateOne({ ...THE_STATE, ...owner }, [{ $set: { [field]: value } }]));
    const done = new AbortController();
    const renewing = repeat(
      LEASE_MS / 5,
      done.signal,
      () => set(fromNow(LEASE_MS)),
      () => undefined,
    );
    try {
      await work();
    } finally {
      done.abort();
      await renewing;
      await set(lastValue());
    }
  }
}
