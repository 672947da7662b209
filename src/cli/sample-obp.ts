import { writeFile } from "node:fs/promises";
import { stringify } from "yaml";
import type { Settings } from "../config/schema.js";
import { SampleObp } from "../demo/sample-obp/sample-obp.js";
import { callsToTry, fillShowcase } from "../demo/sample-obp/showcase.js";
import { print } from "./output.js";
import { adviseOnPort } from "./port-in-use.js";
import { stopSignal, whenAborted } from "./stop-signal.js";

/** Where `obp-limiter envoy` listens by default. */
const ENVOY_URL = "http://127.0.0.1:8080";

export async function runSampleObp({ port, writeConfig }: { port: number; writeConfig?: string }): Promise<void> {
  const stop = stopSignal();
  const obp = await new SampleObp().start(port).catch(adviseOnPort(port));
  try {
    const settings = stringify(settingsFor(obp));
    const isWritten = writeConfig !== undefined && (await writeIfAbsent(writeConfig, settings));
    if (isWritten) print(`Wrote ${writeConfig}.`, "");
    else print(writeConfig ? `${writeConfig} exists, and is left as it is. It needs:` : "Settings:", settings);
    const file = writeConfig ?? "FILE";
    print(
      "# In two more terminals",
      `obp-limiter serve --embedded --config ${file}`,
      `obp-limiter envoy --config ${file}`,
      ...callsToTry(ENVOY_URL),
      "",
      `ready ${obp.url}`,
    );
    await whenAborted(stop);
  } finally {
    await obp.stop();
  }
}

/** They are the same at each start, so that a file from an earlier one goes on working. */
function settingsFor({ url, directory }: SampleObp): Partial<Settings> {
  const sync = fillShowcase(directory);
  const password = "sample-sync";
  Object.assign(directory.users.get(sync["obp.sync.username"] ?? "") ?? {}, { password });
  return { "obp.url": url, "trust.proxy.enabled": false, ...sync, "obp.sync.password": password };
}

function writeIfAbsent(file: string, text: string): Promise<boolean> {
  return writeFile(file, text, { flag: "wx" }).then(
    () => true,
    (error: NodeJS.ErrnoException) => (error.code === "EEXIST" ? false : Promise.reject(error)),
  );
}
