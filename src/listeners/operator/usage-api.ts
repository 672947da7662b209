import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ServiceImpl } from "@connectrpc/connect";
import { type CsvRow, csvHeader, csvRows } from "../../base/csv.js";
import { iso } from "../../base/instant.js";
import { causeOf } from "../../base/outage.js";
import { mapInSlices } from "../../base/slices.js";
import type {
  UsageCoverageSchema,
  UsageRequest,
  UsageRowSchema,
  UsageService,
} from "../../gen/obp/limiter/v1/usage_pb.js";
import { DAY, MONTH, type Period, UNLIMITED } from "../../policy/periods.js";
import { type Consumers, notesOn } from "../../replica/consumers.js";
import { conflict, invalid } from "../../replica/service-error.js";
import { MAX_NEAR } from "../../replica/usage/near-limits.js";
import type { UsageServices } from "../../replica/usage/usage.js";
import { type Coverage, MAX_SPELLS, type ReportRow } from "../../replica/usage/usage-history.js";
import { localTime, periodNamed } from "../../replica/usage/usage-range.js";
import type { Gap } from "../../stores/usage/gaps.js";
import { NONE, refusedIn } from "../../stores/usage/usage-store.js";

const CSV_HEADINGS = [
  "consumer_id",
  "consumer_name",
  "period",
  "group",
  "served",
  "refused",
  "cost",
  "warned",
  "refused_by",
  "incomplete",
];
const ANONYMOUS_NAME = "(anonymous)";

const GAP_TEXTS: Readonly<Record<Gap["cause"], string>> = {
  expired: "usage is no longer kept",
  unrecorded: "no replica was keeping usage",
  unwritten: "the calls of one replica are missing, since it crashed or cannot reach MongoDB",
  off: "the mode of a replica was off, so its calls were not counted",
  erased: "MongoDB lost calls that had been written, as it does when a backup is restored",
  lost: "calls could not be counted",
};

interface Report {
  /** Undefined for all Consumers. */
  readonly consumerId: string | undefined;
  readonly by: Period;
  readonly coverage: Coverage;
}

export function usageApi(
  { history, near, webhook }: UsageServices,
  consumers: Consumers,
): ServiceImpl<typeof UsageService> {
  const reportFor = async (request: UsageRequest): Promise<Report> => {
    const { consumer, anonymous } = request;
    if (anonymous && consumer !== undefined) throw invalid("ask for a Consumer or for anonymous calls, but not both");
    const isForAll = !anonymous && consumer === undefined;
    const by = request.by === undefined ? (isForAll ? MONTH : DAY) : periodNamed(request.by);
    const coverage = await history.coverage(request);
    if (consumer === undefined) return { consumerId: anonymous ? NONE : undefined, by, coverage };
    // A Consumer may have left long ago, and be known to the history alone.
    if (await history.knows(consumer)) return { consumerId: consumer, by, coverage };
    const found = await consumers.findKnown(consumer);
    return { consumerId: found.id, by, coverage: withNotes(coverage, notesOn(found)) };
  };
  const reportForOne = async (request: UsageRequest): Promise<Report & { consumerId: string }> => {
    const { consumerId, ...report } = await reportFor(request);
    if (consumerId === undefined) throw invalid("name a Consumer, or ask for anonymous calls");
    return { ...report, consumerId };
  };
  const limitAt = (consumerId: string, at: number, by: Period): number | undefined => {
    if (consumerId === NONE) return undefined;
    const limit = consumers.activeLimits(consumerId, at < Date.now() ? at : undefined).limits[by.name];
    return limit === UNLIMITED ? undefined : limit;
  };

  return {
    async getUsageSeries(request) {
      const { consumerId, by, coverage } = await reportForOne(request);
      const points = await mapInSlices(await history.series(coverage, by, consumerId), ([period, counts]) => ({
        ...counts,
        period: period.name,
        from: localTime(period.start, coverage.calendar),
        refused: refusedIn(counts),
        incomplete: period.incomplete,
        limit: limitAt(consumerId, period.end - 1, by),
      }));
      return { consumerId, coverage: coverageMessage(coverage), points };
    },

    async *listUsage(request) {
      const { consumerId, by, coverage } = await reportFor(request);
      yield { coverage: coverageMessage(coverage) };
      for await (const rows of history.rows(coverage, by, consumerId)) yield { rows: rows.map(rowMessage) };
    },

    async *getUsageCsv(request) {
      const { consumerId, by, coverage } = await reportFor(request);
      yield { coverage: coverageMessage(coverage), text: csvHeader(CSV_HEADINGS) };
      for await (const rows of history.rows(coverage, by, consumerId)) yield { text: csvRows(rows.map(csvRow)) };
    },

    async listRefusals(request) {
      const { consumerId, coverage } = await reportForOne(request);
      const { spells, hasMore } = await history.spells(coverage, consumerId);
      const notes = hasMore ? [`these are the latest ${MAX_SPELLS} spells; ask for an earlier time to see more`] : [];
      return {
        consumerId,
        coverage: coverageMessage(withNotes(coverage, notes)),
        spells: spells.map(({ from, to, limiter, within, period, limit, calls }) => ({
          from: localTime(from, coverage.calendar),
          to: localTime(to, coverage.calendar),
          limiter,
          within,
          period,
          limit,
          refused: calls,
        })),
      };
    },

    async listNearLimits({ atLeastPercent, limit = 20 }) {
      if (limit < 1 || limit > MAX_NEAR) throw invalid(`the limit must be from 1 to ${MAX_NEAR}`);
      const { calendar } = history;
      const list = await near.list(atLeastPercent, limit);
      return {
        consumers: list.map(({ consumerId, consumerName, group, window, count, resetsAt, runsOutAt }) => ({
          consumerId,
          consumerName: consumerName ?? consumers.nameOf(consumerId),
          group,
          period: window.period.name,
          limit: window.limit,
          count,
          percent: Math.floor((count * 100) / window.limit),
          resetsAt: localTime(resetsAt, calendar),
          runsOutAt: runsOutAt === undefined ? undefined : localTime(runsOutAt, calendar),
        })),
      };
    },

    async testWebhook() {
      const event = { event: "test", time: iso(Date.now()), text: "A test of obp-limiter's quota warnings" };
      await webhook.post(event).catch((error: unknown) => {
        throw conflict(`the test was not delivered: ${causeOf(error)}`);
      });
      return {};
    },
  };
}

function withNotes(coverage: Coverage, notes: readonly string[]): Coverage {
  return { ...coverage, notes: [...coverage.notes, ...notes] };
}

function coverageMessage(coverage: Coverage): MessageInitShape<typeof UsageCoverageSchema> {
  const { calendar, range, writtenUntil } = coverage;
  const time = (at: number): string => localTime(at, calendar);
  const gaps = coverage.gaps.map(({ start, end, cause, calls }) => ({
    from: time(start),
    to: time(end),
    cause,
    calls,
  }));
  const gapNotes = gaps.map(
    ({ from, to, cause, calls }) =>
      `from ${from} to ${to}, ${calls === undefined ? "" : `${calls} `}${GAP_TEXTS[cause]}`,
  );
  return {
    timeZone: calendar.timeZone,
    from: time(range.start),
    to: time(range.end),
    writtenUntil: time(writtenUntil),
    gaps,
    notes: [...gapNotes, ...coverage.notes],
  };
}

function nameIn({ consumerId, consumerName = "" }: ReportRow): string {
  return consumerId === NONE ? ANONYMOUS_NAME : consumerName;
}

function rowMessage(row: ReportRow): MessageInitShape<typeof UsageRowSchema> {
  const { name: period, incomplete } = row.period;
  return { ...row, consumerName: nameIn(row), period, refused: refusedIn(row), refusedBy: row.refused, incomplete };
}

function csvRow(row: ReportRow): CsvRow {
  const { consumerId, period, group, served, cost, warned, refused = {} } = row;
  const refusedBy = Object.entries(refused)
    .map(([limit, calls]) => `${limit}=${calls}`)
    .sort()
    .join(" ");
  return [
    consumerId,
    nameIn(row),
    period.name,
    group,
    served,
    refusedIn(row),
    cost,
    warned,
    refusedBy,
    `${period.incomplete}`,
  ];
}
