// Each experiment gives the rows of one table.
import { Entrant } from "./entrant.js";
import { withCallers } from "./load.js";
import { memoryMb } from "./machine.js";
import { costOfShapes, SHAPES_WORKLOAD } from "./shapes.js";
import { steadily } from "./tail.js";
import { maximum, WORKLOADS } from "./workloads.js";

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
const median = (values) => quantile(values, 0.5);
const sum = (values) => values.reduce((a, b) => a + b);
const round = (value, digits = 1) => Number(value.toFixed(digits));
const honesty = async (entrant) => (await entrant.faults()).join(", ") || "ok";

/** A peer is handed a ready-made key, so it can run only the workloads that have one. */
async function withEntrants({ contenders, mongo }, workload, experiment) {
  const entrants = [];
  try {
    for (const contender of contenders) {
      const canRun = workload.keys && !(workload.otherLimits && contender.hasOneLimit);
      if (canRun || !contender.isPeer) entrants.push(await new Entrant().start(contender, workload, mongo));
    }
    return await experiment(entrants);
  } finally {
    await Promise.all(entrants.map((entrant) => entrant.stop()));
  }
}

/** Every request twice at least, so that credentials are known and counters exist, and long enough for start-up work to end. */
const warmUp = (entrant, via) =>
  entrant.measure(via, (next) => withCallers(next, 64, { seconds: 6, calls: 2 * entrant.running.requests.length }));

export async function speed(setup, { workloads, via: ways, callers: levels, runs = 30, seconds }) {
  const rows = [];
  for (const workload of workloads) {
    await withEntrants(setup, WORKLOADS[workload](), async (entrants) => {
      for (const via of ways) {
        for (const entrant of entrants) await warmUp(entrant, via);
        for (const callers of levels) {
          process.stderr.write(`${workload}, ${via}, ${callers} callers\n`);
          const samples = entrants.map(() => []);
          // Alternating, so that a change in the machine's speed falls on all alike.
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

/** CPU is the total over all runs, so that work which comes only now and then is counted. The rest are medians. */
function figures(samples, ourSamples) {
  const of = (name) => median(samples.map((sample) => sample[name]));
  const perCall = (name, from = samples) =>
    sum(from.map((sample) => sample[name] * sample.calls)) / sum(from.map(({ calls }) => calls));
  const costs = samples.map(({ cpu }) => cpu);
  return {
    cpu_us: round(perCall("cpu")),
    middle_half: `${round(quantile(costs, 0.25), 0)}-${round(quantile(costs, 0.75), 0)}`,
    service_us: round(perCall("service")),
    redis_us: round(perCall("redis")),
    envoy_us: of("envoy") && round(perCall("envoy")),
    times_ours: round(perCall("cpu") / perCall("cpu", ourSamples), 2),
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

const STEADY_PER_SECOND = 2000;

export const tail = (setup, seconds, runs) =>
  withEntrants(setup, WORKLOADS.consumers(), async (entrants) => {
    for (const entrant of entrants) await warmUp(entrant, "envoy");
    const samples = entrants.map(() => []);
    for (let run = 0; run < runs * entrants.length; run++) {
      const entrant = entrants[run % entrants.length];
      process.stderr.write(`tail, ${entrant.name}\n`);
      const load = () => steadily(entrant.envoy.port, entrant.running.requests, STEADY_PER_SECOND, seconds);
      samples[run % entrants.length].push(await entrant.measure("envoy", load));
      entrant.abandoned += 64;
    }
    return Promise.all(
      entrants.map(async (entrant, at) => ({
        contender: entrant.name,
        ...figures(samples[at], samples[0]),
        each_p99_ms: samples[at].map(({ p99 }) => round(p99)).join(" "),
        checks: await honesty(entrant),
      })),
    );
  });

export const shapes = (setup) => withEntrants(setup, SHAPES_WORKLOAD, ([entrant]) => costOfShapes(entrant));

export const memory = (setup, minutes, atMaximum) =>
  withEntrants(setup, atMaximum ? maximum() : WORKLOADS.scale(), async ([entrant]) => {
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
