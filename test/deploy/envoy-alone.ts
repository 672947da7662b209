import { once } from "node:events";
import { onTestFinished } from "vitest";
import { localEnvoyConfig } from "../../src/demo/envoy-config.js";
import { EnvoyProcess } from "../../src/demo/envoy-process.js";
import { findEnvoy } from "../harness/programs.js";
import { forThisTest } from "../harness/use-stack.js";

/** Gives the address at which `server` listens for the current test. */
export async function listening(server) {
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { host: "127.0.0.1", port: server.address().port };
}

/** The shipped Envoy for the current test, which starts no limiter. */
export async function startEnvoy(obp, addresses, edit) {
  const config = localEnvoyConfig({ port: 0, obpUrl: `http://127.0.0.1:${obp.port}`, ...addresses });
  edit?.(config);
  const envoy = forThisTest(new EnvoyProcess(await findEnvoy(), config));
  await envoy.listening(AbortSignal.timeout(30_000));
  return envoy;
}
