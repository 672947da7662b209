// Linux's own accounts of a process.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";

if (process.platform !== "linux" || availableParallelism() < 2) {
  throw new Error("the benchmark needs Linux, with taskset and at least two cores");
}

const allowed = /Cpus_allowed_list:\s*(\d+)(?:,(\d+))?/.exec(readFileSync("/proc/self/status", "utf8"));
/** The contender and its Redis share one core. The load, Envoy and MongoDB share the other. */
export const CORES = { measured: Number(allowed[1]), other: Number(allowed[2] ?? Number(allowed[1]) + 1) };

export const MACHINE = `${cpus()[0].model}, ${availableParallelism()} cores`;

export function pin(pid, core) {
  execFileSync("taskset", ["--all-tasks", "--cpu-list", "--pid", `${core}`, `${pid}`], { stdio: "ignore" });
}

/** The time that all its threads have been on a core, which the scheduler counts in nanoseconds. */
export function cpuMicros(pid) {
  const nanos = (thread) => Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanos(thread), 0) / 1000;
}

export function memoryMb(pid, field = "VmRSS") {
  return Math.round(
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024,
  );
}
