// Latency through Envoy, sent by wrk, whose own pauses are far shorter than Node's.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Child, scratchFolder } from "../test/harness/processes.js";

const CONNECTIONS = 64;

/** Each connection waits a random time between calls, so that together they send about `perSecond`. */
function scriptFor(requests, perSecond) {
  const literal = ({ method, path, headers }) => {
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    return JSON.stringify(`${method} ${path} HTTP/1.1\r\nHost: api.bank.example\r\n${lines.join("")}\r\n`);
  };
  return `
local requests, at = {${requests.map(literal).join(",\n")}}, 0
function request() at = at % #requests + 1; return requests[at] end
function delay() return math.random(0, ${Math.round((2000 * CONNECTIONS) / perSecond) - 1}) end
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"calls": %d, "errors": %d, "p50": %f, "p99": %f}', summary.requests,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end`;
}

export async function steadily(port, requests, perSecond, seconds) {
  const script = join(scratchFolder(), "steady.lua");
  writeFileSync(script, scriptFor(requests, perSecond));
  const options = ["--threads", 1, "--connections", CONNECTIONS, "--duration", `${seconds}s`, "--script", script];
  const { stdout, stderr } = await new Child("wrk", [...options, `http://127.0.0.1:${port}`]).finished();
  const summary = /^\{.*\}$/m.exec(stdout)?.[0];
  if (summary === undefined) throw new Error(`wrk gave no figures: ${stderr}`);
  const results = JSON.parse(summary);
  return { ...results, allowed: results.calls - results.errors, seconds };
}
