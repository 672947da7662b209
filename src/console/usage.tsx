// A Consumer's history: a month by day, or a day by hour.
import type { JSX } from "preact";
import { useContext, useRef, useState } from "preact/hooks";
import type { RefusalSpell, Refusals, UsagePoint, UsageSeries } from "../gen/obp/limiter/v1/usage_pb.js";
import { DAY, HOUR } from "../policy/periods.js";
import { outcomeOf, SLOW_MS, useAnswer } from "./answers.js";
import { usage } from "./api.js";
import { type Bar, Chart, sum, Totals } from "./chart.js";
import { Session } from "./forms.js";
import { Choice, Notes, Quiet, type Row, Section, Shown, Table } from "./parts.js";
import { callsText, count, exactTime } from "./wording.js";

const CSV_WITHIN_MS = 60_000;
const NOTES_SHOWN = 3;
const SPELLS_SHOWN = 10;
const GRAINS = [
  ["day", "By day"],
  ["hour", "By hour"],
] as const;

type Grain = (typeof GRAINS)[number][0];
type Figure = "served" | "refused" | "warned" | "cost";

/** A span is a month, 2027-01, or a day, 2027-01-31. The empty span is this month. */
function grainOf(span: string): Grain {
  return span.length > "2027-01".length ? "hour" : "day";
}

function stepped(span: string, steps: number): string {
  const date = new Date(span);
  if (grainOf(span) === "day") date.setUTCMonth(date.getUTCMonth() + steps);
  else date.setUTCDate(date.getUTCDate() + steps);
  return date.toISOString().slice(0, span.length);
}

export function Usage({ consumer, name }: { readonly consumer: string; readonly name: string }): JSX.Element {
  const { announce } = useContext(Session);
  const [chosen, setChosen] = useState("");
  const by = grainOf(chosen);
  const request = { consumer, by, ...(by === "hour" ? { from: chosen, to: chosen } : { month: chosen || undefined }) };
  const series = useAnswer((options) => usage.getUsageSeries(request, options), [chosen], SLOW_MS);
  const refusals = useAnswer((options) => usage.listRefusals(request, options), [chosen], SLOW_MS);
  // Only the limiter knows what day it is in `quota.time_zone`.
  const today = useRef("");
  today.current = series.value?.coverage?.writtenUntil.slice(0, 10) ?? today.current;
  const span = chosen || today.current.slice(0, 7);
  const isLatest = today.current.startsWith(span);

  const regrain = (grain: Grain): void => {
    if (grain !== by) setChosen(grain === "day" ? span.slice(0, 7) : isLatest ? today.current : `${span}-01`);
  };
  const download = async (): Promise<void> => {
    const { failure } = await outcomeOf(
      save(`usage-${name}-${span}.csv`, usage.getUsageCsv(request, { timeoutMs: CSV_WITHIN_MS })),
    );
    if (failure !== undefined) announce(`Nothing was downloaded: ${failure.message}`);
  };
  const tools = span !== "" && (
    <div class="buttons">
      <div class="stepper">
        <button type="button" aria-label="Earlier" onClick={() => setChosen(stepped(span, -1))}>
          ‹
        </button>
        <b>{span}</b>
        <button
          type="button"
          aria-label="Later"
          aria-disabled={isLatest}
          onClick={() => isLatest || setChosen(stepped(span, 1))}
        >
          ›
        </button>
      </div>
      <Choice label="Bars" options={GRAINS} chosen={by} onChoose={regrain} />
      <button type="button" onClick={({ detail }) => detail < 2 && download()}>
        Download CSV
      </button>
    </div>
  );
  return (
    <>
      <Section title="Usage" tools={tools}>
        <Shown answer={series}>{(series) => <History series={series} by={by} onOpenDay={setChosen} />}</Shown>
      </Section>
      <Section title="Refusals" tools={<span class="quiet">{span}</span>}>
        <Shown answer={refusals}>{(refusals) => <Spells refusals={refusals} />}</Shown>
      </Section>
    </>
  );
}

/** Only once it has all come, so that a broken download never passes for a whole file. */
async function save(fileName: string, pieces: AsyncIterable<{ readonly text: string }>): Promise<void> {
  const texts: string[] = [];
  for await (const { text } of pieces) texts.push(text);
  const href = URL.createObjectURL(new Blob(texts, { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

interface HistoryProps {
  readonly series: UsageSeries;
  readonly by: Grain;
  onOpenDay(day: string): void;
}

function History({ series: { points, coverage }, by, onOpenDay }: HistoryProps): JSX.Element {
  const { from = "", to = "", timeZone, writtenUntil = "", notes = [] } = coverage ?? {};
  const hasGaps = points.some(({ incomplete }) => incomplete);
  const hasCosts = points.some(({ cost, served }) => cost !== served);
  const limits = [...new Set(points.flatMap(({ limit }) => limit ?? []))].map(count);
  const totalOf = (figure: Figure): number => sum(points.map((point) => point[figure]));
  const figures: Figure[] = ["served", "refused"];
  if (totalOf("warned") > 0) figures.push("warned");
  if (hasCosts) figures.push("cost");
  const nameOf = ({ period }: UsagePoint): string => (by === "day" ? period : period.slice(11, 16));

  const bars = points.map((point): Bar => {
    const { period, served, warned, refused, cost, limit, incomplete } = point;
    const counts = figures.map((figure) => `${figure} ${callsText(point[figure], incomplete)}`);
    return {
      key: period,
      title: `${nameOf(point)}: ${counts.join(", ")}${limit === undefined ? "" : `, limit ${count(limit)}`}`,
      parts: { served: served - warned, warned, refused },
      cost: hasCosts && cost > 0 ? cost : undefined,
      limit,
      incomplete,
      onClick: by === "day" ? () => onOpenDay(period) : undefined,
    };
  });
  const rows = points.map((point) => ({
    key: point.period,
    cells: [
      by === "day" ? (
        <button key="day" type="button" class="link" onClick={() => onOpenDay(point.period)}>
          {point.period}
        </button>
      ) : (
        nameOf(point)
      ),
      ...figures.map((figure) => callsText(point[figure], point.incomplete)),
      point.limit === undefined ? "none" : count(point.limit),
    ],
  }));
  return (
    <>
      <Totals totals={Object.fromEntries(figures.map((figure) => [figure, callsText(totalOf(figure), hasGaps)]))} />
      <Chart
        label={`Calls in each ${by}`}
        bars={bars}
        slots={Math.round((Date.parse(to) - Date.parse(from)) / (by === "day" ? DAY : HOUR).ms)}
        axis={by === "day" ? [from.slice(0, 10), stepped(to.slice(0, 10), -1)] : ["00:00", "24:00"]}
      />
      <ul class="key quiet">
        {limits.length > 0 ? (
          <li class="limit">
            The quota's limit per {by}: {limits.join(", ")}
          </li>
        ) : (
          <li>The quota has no limit per {by}</li>
        )}
        {hasCosts && <li class="cost">Cost, which is what counts against the limit</li>}
        {hasGaps && <li class="incomplete">Calls are missing from the history</li>}
        <li>
          Times in {timeZone}, written until {exactTime(writtenUntil)}
        </li>
      </ul>
      <Notes notes={notes.slice(0, NOTES_SHOWN)} />
      {notes.length > NOTES_SHOWN && (
        <details>
          <summary>More notes ({count(notes.length - NOTES_SHOWN)})</summary>
          <Notes notes={notes.slice(NOTES_SHOWN)} />
        </details>
      )}
      <details>
        <summary>Show as a table</summary>
        <Table label={`Usage by ${by}`} headings={[by, ...figures, "limit"]} rows={rows} compact />
      </details>
    </>
  );
}

function Spells({ refusals: { spells, coverage } }: { readonly refusals: Refusals }): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  const { gaps = [], notes = [] } = coverage ?? {};
  const shown = spells.toReversed().slice(0, showsAll ? undefined : SPELLS_SHOWN);
  return (
    <>
      {spells.length === 0 ? (
        <Quiet>No refusal is on record in this time.</Quiet>
      ) : (
        <Table label="Spells of refusals" headings={["From", "To", "Limit", "Refused"]} rows={shown.map(spellRow)} />
      )}
      {shown.length < spells.length && (
        <Quiet>
          These are the latest {shown.length}.{" "}
          <button type="button" class="link" onClick={() => setShowsAll(true)}>
            Show more
          </button>
        </Quiet>
      )}
      {gaps.length > 0 && <Quiet>The history has gaps in this time, so refusals may be missing.</Quiet>}
      {/* The first notes are of the gaps, which the chart has told of. */}
      {showsAll && <Notes notes={notes.slice(gaps.length)} />}
    </>
  );
}

function spellRow({ from, to, limiter, within, period, limit, refused }: RefusalSpell): Row {
  const whose = within ? ` in ${within}` : limiter === "consumer" ? "" : ` (${limiter})`;
  return {
    key: [from, limiter, within, period, limit].join(),
    cells: [exactTime(from), exactTime(to), `${count(limit)} per ${period}${whose}`, count(refused)],
  };
}
