import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder, waitFor } from "./processes.js";

/** Sets the time inside the limiters of a stack, so that an hour can end without the test waiting for it. */
export function movableClock() {
  const file = join(scratchFolder(), "offset");
  writeFileSync(file, "0");
  const preload = `
    import { readFileSync } from "node:fs";
    const realNow = Date.now;
    let offset = 0;
    Date.now = () => realNow() + offset;
    process.on("SIGUSR2", () => {
      offset = Number(readFileSync(${JSON.stringify(file)}, "utf8"));
      console.error("clock moved");
    });`;
  return {
    nodeOptions: ["--import", `data:text/javascript,${encodeURIComponent(preload)}`],
    async set({ limiters }, time) {
      writeFileSync(file, `${new Date(time).getTime() - Date.now()}`);
      for (const { child } of limiters) {
        const before = child.stderr.length;
        child.process.kill("SIGUSR2");
        await waitFor("the clock to move", () => child.stderr.includes("clock moved", before));
      }
    },
  };
}
