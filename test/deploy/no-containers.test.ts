import { join } from "node:path";
import { expect, test } from "vitest";
import { send, statuses, times } from "../harness/http.js";
import { Limiter, runCli, startCli } from "../harness/limiter.js";
import { scratchFolder } from "../harness/processes.js";
import { BANKS } from "../harness/stack.js";
import { forThisTest } from "../harness/use-stack.js";

test("sample-obp, serve and envoy together limit a call, and end on a signal", async () => {
  const file = join(scratchFolder(), "limiter.yaml");
  const obp = forThisTest(startCli(["sample-obp", "--port", "0", "--write-config", file]));
  await obp.printed(/^ready /m);
  const listeners = ["GRPC", "MANAGEMENT", "OPERATOR", "METRICS"];
  const anyPorts = Object.fromEntries(listeners.map((name) => [`LIMITER_${name}_LISTEN`, "0"]));
  const limiter = await forThisTest(new Limiter()).start(file, { args: ["--embedded"], env: anyPorts });
  await limiter.ready();
  const { grpc, management } = limiter.listening;
  const env = { LIMITER_GRPC_LISTEN: grpc, LIMITER_MANAGEMENT_LISTEN: management };
  const envoy = forThisTest(startCli(["envoy", "--config", file, "--port", "0"], { env }));
  const [, port] = await envoy.printed(/^ready http:\S+:(\d+)\n/m);

  const headers = { DirectLogin: "token=sample-limited" };
  expect(statuses(await times(6, () => send(port, BANKS, { headers })))).toEqual([200, 200, 200, 200, 200, 429]);
  expect(await Promise.all([envoy.stop("SIGINT"), obp.stop("SIGTERM")])).toEqual([0, 0]);
  const { stderr } = await runCli(["envoy", "--config", file], { env: anyPorts });
  expect(stderr).toContain("grpc.listen must name a port");
});
