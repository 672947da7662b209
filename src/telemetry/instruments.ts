// Plain numbers that are read at a scrape, since prom-client's own `inc` and `observe` are too slow for Check.

import { Counter, Gauge, type Metric, type Registry } from "prom-client";
import type { Route } from "../policy/call.js";
import { SECOND } from "../policy/periods.js";
import { LIMITERS, type Limiter } from "../policy/verdict.js";

export interface Described {
  readonly name: string;
  readonly help: string;
  readonly registers: Registry[];
}

export function counts<const Value extends string>(
  described: Described,
  label: string,
  values: readonly Value[],
): Record<Value, number> {
  const numbers = zeros(values);
  readCounter(described, [label], () => values.map((value) => [{ [label]: value }, numbers[value]]));
  return numbers;
}

/** Calls by limiter. The self-service limiter's are by scope too, and the others' by group, if their route has one. */
export class CallCounts {
  private readonly byLimiter = zeros(LIMITERS);
  private readonly byScope = new Map<string, number>();
  private readonly byGroup = new Map<string, Partial<Record<Limiter, number>>>();

  constructor(described: Described) {
    readCounter(described, ["limiter", "scope", "group"], () => [
      ...LIMITERS.filter((limiter) => limiter !== "self_service" && limiter !== "group").map(
        (limiter): Reading => [{ limiter }, this.byLimiter[limiter]],
      ),
      ...Array.from(this.byScope, ([scope, count]): Reading => [{ limiter: "self_service", scope }, count]),
      ...[...this.byGroup].flatMap(([group, counts]) =>
        Object.entries(counts).map(([limiter, count]): Reading => [{ limiter, group }, count]),
      ),
    ]);
  }

  count(limiter: Limiter, { scope, group }: Pick<Route, "scope" | "group">, calls = 1): void {
    if (limiter === "self_service" && scope !== undefined) {
      this.byScope.set(scope, (this.byScope.get(scope) ?? 0) + calls);
    } else if (group === undefined) {
      this.byLimiter[limiter] += calls;
    } else {
      const counts = this.byGroup.get(group) ?? {};
      counts[limiter] = (counts[limiter] ?? 0) + calls;
      this.byGroup.set(group, counts);
    }
  }
}

const BOUNDS_MS = [0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, Number.POSITIVE_INFINITY];

/** A histogram, in seconds. */
export class Latency {
  private readonly buckets = new Float64Array(BOUNDS_MS.length);
  private sumMs = 0;

  constructor({ name, help, registers }: Described) {
    const metric = { name, help, type: "histogram", get: async () => ({ ...metric, values: this.values(name) }) };
    for (const registry of registers) registry.registerMetric(metric as unknown as Metric);
  }

  observe(ms: number): void {
    let bucket = 0;
    while (ms > (BOUNDS_MS[bucket] as number)) bucket++;
    (this.buckets[bucket] as number)++;
    this.sumMs += ms;
  }

  private values(name: string): object[] {
    let count = 0;
    const buckets = BOUNDS_MS.map((ms, at) => {
      count += this.buckets[at] ?? 0;
      return {
        metricName: `${name}_bucket`,
        labels: { le: Number.isFinite(ms) ? ms / SECOND.ms : "+Inf" },
        value: count,
      };
    });
    const sum = { metricName: `${name}_sum`, value: this.sumMs / SECOND.ms };
    return [...buckets, sum, { metricName: `${name}_count`, value: count }];
  }
}

export type Reading = readonly [labels: Record<string, string>, value: number];

export function readGauge(described: Described, labelNames: string[], read: () => readonly Reading[]): void {
  new Gauge({
    ...described,
    labelNames,
    collect(): void {
      for (const [labels, value] of read()) this.set(labels, value);
    },
  });
}

export function readCounter(described: Described, labelNames: string[], read: () => readonly Reading[]): void {
  new Counter({
    ...described,
    labelNames,
    collect(): void {
      this.reset();
      for (const [labels, value] of read()) this.inc(labels, value);
    },
  });
}

function zeros<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
}
