import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli } from "./limiter.js";
import { scratchFolder } from "./processes.js";

export function folderWith(files) {
  const folder = scratchFolder();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

/** Runs the command in a new folder that holds `files`. */
export const runCliWith = (files, args, options) => runCli(args, { cwd: folderWith(files), ...options });
