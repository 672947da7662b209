import type { ServiceImpl } from "@connectrpc/connect";
import { addressOf } from "../caller/address.js";
import {
  type AddressRange,
  AddressRanges,
  contains,
  parseRange,
  rangeText,
  rangeToPenalise,
} from "../caller/address-ranges.js";
import { InputError, type Problem } from "../config/problems.js";
import type { Settings } from "../config/schema.js";
import type { PenaltyBook } from "../counters/penalty-book.js";
import type { OperatorService } from "../gen/obp/limiter/v1/operator_pb.js";
import type { Penalty } from "../policy/penalty.js";
import { addPenalties, removePenalties } from "../service/penalty-changes.js";
import type { Replica } from "../service/replica.js";
import { forEachInTurns, mapInTurns } from "../timing/in-turns.js";
import { authorOf } from "./access.js";
import { invalid, notNow } from "./failures.js";
import { durationIn, penaltyMessage } from "./messages.js";

const MAX_PENALTIES = 100_000;
const MAX_OVERLAPS_SHOWN = 100;

type PenaltiesApi = Pick<ServiceImpl<typeof OperatorService>, "listPenalties" | "addPenalties" | "removePenalties">;

export function penaltiesApi(replica: Replica): PenaltiesApi {
  const book = replica.stores.penalties;
  return {
    async listPenalties({ search, limit }) {
      // While Redis is down, this replica's copy is what is in force.
      await book.refresh().catch(() => undefined);
      const sought = search.trim().toLowerCase();
      const found = book
        .list()
        .filter(({ range, reason }) => range.includes(sought) || reason.toLowerCase().includes(sought));
      return { penalties: await mapInTurns(found.slice(0, limit), penaltyMessage), total: found.length };
    },

    async addPenalties({ ranges: texts, perMinuteLimit: perMinute = -1, forSeconds, force, reason, dryRun }, context) {
      const author = authorOf(context, reason);
      if (!Number.isSafeInteger(perMinute) || perMinute < 0)
        throw invalid("the limit per minute must be a whole number, 0 or more");
      const createdAt = Date.now();
      const terms = {
        perMinute,
        reason: reason.trim(),
        createdBy: author.by,
        createdAt,
        expiresAt: createdAt + durationIn(forSeconds),
      };
      const ranges = await rangesIn(texts);
      if (!force) await forEachInTurns(ranges, ([text, range]) => spareProxies(text, range, replica.config.settings));

      await book.refresh();
      const wanted = [...ranges.keys()]
        .filter((range) => !book.named(range))
        .map((range): Penalty => ({ range, ...terms }));
      if (book.list().length + wanted.length > MAX_PENALTIES) {
        throw notNow(`at most ${MAX_PENALTIES} penalties can be in force; use ranges in place of addresses`);
      }
      const overlapping = (await overlaps(book, ranges, perMinute)).map(penaltyMessage);
      const added = dryRun ? wanted : await addPenalties(replica, wanted, author);
      for (const { range } of added) ranges.delete(range);
      const kept = [...ranges.keys()].flatMap((range) => book.named(range) ?? []);
      return {
        added: await mapInTurns(added, penaltyMessage),
        kept: await mapInTurns(kept, penaltyMessage),
        overlapping,
        dryRun,
      };
    },

    async removePenalties({ ranges: texts, reason, dryRun }, context) {
      const author = authorOf(context, reason);
      const ranges = await rangesIn(texts);
      const names = [...ranges.keys()];
      if (dryRun) await book.refresh();
      const removed = dryRun
        ? names.flatMap((range) => book.named(range) ?? [])
        : await removePenalties(replica, names, author);
      const wider = new Set<Penalty>();
      await forEachInTurns(ranges.values(), (range) => {
        const covering = book.around(range);
        if (covering !== undefined && !ranges.has(covering.range)) wider.add(covering);
      });
      for (const { range } of removed) ranges.delete(range);
      const stillCoveredBy = [...wider].map(penaltyMessage);
      return {
        removed: await mapInTurns(removed, penaltyMessage),
        notFound: [...ranges.keys()],
        stillCoveredBy,
        dryRun,
      };
    },
  };
}

/** By canonical spelling. Throws unless every one can be read. */
async function rangesIn(texts: readonly string[]): Promise<Map<string, AddressRange>> {
  if (texts.length === 0 || texts.length > MAX_PENALTIES)
    throw invalid(`name from 1 to ${MAX_PENALTIES} addresses or ranges`);
  const ranges = new Map<string, AddressRange>();
  const problems: Problem[] = [];
  await forEachInTurns(texts, (text) => {
    const range = rangeToPenalise(text);
    if (typeof range === "string") problems.push({ where: text.slice(0, 80), message: range });
    else ranges.set(rangeText(range), range);
  });
  if (problems.length > 0) throw invalid(new InputError(problems).message);
  return ranges;
}

/** The longest prefix wins, so a new penalty can loosen a wider one, or fail to tighten a narrower one. */
async function overlaps(
  book: PenaltyBook,
  ranges: ReadonlyMap<string, AddressRange>,
  perMinute: number,
): Promise<Penalty[]> {
  const found = new Set<Penalty>();
  const added = new AddressRanges<AddressRange>();
  await forEachInTurns(ranges.values(), (range) => {
    added.set(range, range);
    const wider = book.around(range);
    if (wider !== undefined && wider.perMinute < perMinute) found.add(wider);
  });
  await forEachInTurns(book.list(), (old) => {
    const range = old.perMinute > perMinute ? parseRange(old.range) : undefined;
    if (range && added.find(addressOf(range), ({ prefix }) => prefix < range.prefix)) found.add(old);
  });
  return [...found].slice(0, MAX_OVERLAPS_SHOWN);
}

function spareProxies(text: string, range: AddressRange, settings: Settings): void {
  const proxies = [...settings["trust.proxy.peers"], ...settings["trust.certificate.peers"]];
  const proxy = proxies.find((peer) => contains(peer, range) || contains(range, peer));
  if (proxy !== undefined)
    throw notNow(`${text} overlaps the trusted proxy ${rangeText(proxy)}; pass --force if you mean it`);
}
