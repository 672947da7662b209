// Each experiment gives the rows of one table.
import { Entrant } from "./entrant.js";
import { atRate, withCallers } from "./load.js";
import { memoryMb } from "./machine.js";
import { WORKLOADS } from "./workloads.js";

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const round = (value, digits = 1) => Number(value.toFixed(digits));
const honesty = async (entrant) => (await entrant.faults()).join(", ") || "ok";

/** A peer is handed a ready-made key, so it can run only the workloads that have one. */
async function withEntrants({ contenders, mongo }, workload, experiment) {
  const entrants = [];
  try {
    for (const contender of contenders) {
      if (workload.keys || !contender.isPeer) entrants.push(await new Entrant().start(contender, workload, mongo));
    }
    return await experiment(entrants);
  } finally {
    await Promise.all(entrants.map((entrant) => entrant.stop()));
  }
}

/** Every request twice at least, so that credentials are known and counters exist, and long enough for start-up work to end. */
const warmUp = (entrant, via) =>
  entrant.measure(via, (next) => withCallers(next, 64, { seconds: 6, calls: 2 * entrant.running.requests.length }));

export async function speed(setup, { workloads, via: ways, callers: levels, runs, seconds }) {
  const rows = [];
  for (const workload of workloads) {
    await withEntrants(setup, WORKLOADS[workload](), async (entrants) => {
      for (const via of ways) {
        for (const entrant of entrants) await warmUp(entrant, via);
        for (const callers of levels) {
          process.stderr.write(`${workload}, ${via}, ${callers} callers\n`);
          const samples = entrants.map(() => []);
          // By turns, so that a change in the machine's mood falls on all alike.
          for (let run = 0; run < runs * entrants.length; run++) {
            const at = run % entrants.length;
            samples[at].push(await entrants[at].measure(via, (next) => withCallers(next, callers, { seconds })));
          }
          for (const [at, entrant] of entrants.entries()) {
            rows.push({
              workload,
              via,
              callers,
              contender: entrant.name,
              ...figures(samples[at], samples[0]),
              checks: await honesty(entrant),
            });
          }
        }
      }
    });
  }
  return rows;
}

function figures(samples, ourSamples) {
  const of = (name, from = samples) => median(from.map((sample) => sample[name]));
  const costs = samples.map(({ cpu }) => cpu);
  return {
    cpu_us: round(of("cpu")),
    spread_pct: round((100 * (Math.max(...costs) - Math.min(...costs))) / of("cpu"), 0),
    service_us: round(of("service")),
    redis_us: round(of("redis")),
    times_ours: round(of("cpu") / of("cpu", ourSamples), 2),
    per_second: round(of("perSecond"), 0),
    p50_ms: round(of("p50"), 3),
    p99_ms: round(of("p99"), 2),
  };
}

export const exactness = (setup) =>
  withEntrants(setup, WORKLOADS["refused-flood"](), async (entrants) => {
    const rows = [];
    for (const entrant of entrants) {
      const { allowed } = await entrant.measure("direct", (next) => withCallers(next, 1000, { calls: 1000 }));
      const month_counter = await entrant.running.counted();
      rows.push({
        contender: entrant.name,
        calls: 1000,
        limit: 100,
        allowed,
        month_counter,
        checks: await honesty(entrant),
      });
    }
    return rows;
  });

/** Through Envoy, all at one rate: half of what the slowest can do. */
export const tail = (setup, seconds) =>
  withEntrants(setup, WORKLOADS.consumers(), async (entrants) => {
    const capacities = [];
    for (const entrant of entrants) {
      await warmUp(entrant, "envoy");
      capacities.push((await entrant.measure("envoy", (next) => withCallers(next, 128, { seconds: 3 }))).perSecond);
    }
    const per_second = Math.round(Math.min(...capacities) / 2);
    const rows = [];
    for (const entrant of entrants) {
      process.stderr.write(`tail, ${entrant.name}\n`);
      const { child } = entrant.running;
      const printed = child.stdout.length;
      const { p50, p99 } = await entrant.measure("envoy", (next) => atRate(next, per_second, seconds));
      const pauses = [...child.stdout.slice(printed).matchAll(/ ([\d.]+) \/ [\d.]+ ms/g)].map(([, ms]) => Number(ms));
      const longest_gc_ms = entrant.isPeer ? null : round(pauses.reduce((a, b) => Math.max(a, b), 0));
      rows.push({
        contender: entrant.name,
        per_second,
        seconds,
        p50_ms: round(p50, 2),
        p99_ms: round(p99, 2),
        longest_gc_ms,
        checks: await honesty(entrant),
      });
    }
    return rows;
  });

export const memory = (setup, minutes) =>
  withEntrants(setup, WORKLOADS.scale(), async ([entrant]) => {
    await warmUp(entrant, "direct");
    const rows = [];
    for (let minute = 1; minute <= minutes; minute++) {
      process.stderr.write(`memory, minute ${minute}\n`);
      const { perSecond } = await entrant.measure("direct", (next) => withCallers(next, 128, { seconds: 60 }));
      const [pid] = entrant.pids;
      rows.push({
        minute,
        per_second: round(perSecond, 0),
        resident_mb: memoryMb(pid),
        peak_mb: memoryMb(pid, "VmHWM"),
        checks: await honesty(entrant),
      });
    }
    return rows;
  });
