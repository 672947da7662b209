// Linux's own accounts of a process.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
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

/** User and system time of all its threads, which the kernel counts in hundredths of a second. */
export function cpuMicros(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) * 10_000;
}

export function memoryMb(pid, field = "VmRSS") {
  return Math.round(
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024,
  );
}
