import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

export interface Program {
  readonly name: string;
  /** The folder in the cache that it is installed into, and its path there. */
  readonly folder: string;
  readonly path: string;
  /** Fills `folder`, which does not exist yet. It may keep what it likes in `scratch`. */
  readonly install: (folder: string, scratch: string, stop?: AbortSignal) => Promise<void>;
  /** What the user can do when that fails. */
  readonly advice: string;
}

/** From PATH when it is there. Otherwise from the cache, installing it first if need be. */
export async function findProgram(program: Program, stop?: AbortSignal): Promise<string> {
  const onPath = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, program.name))
    .find(isExecutable);
  if (onPath !== undefined) return onPath;

  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "obp-limiter");
  const folder = join(cache, program.folder);
  if (!existsSync(folder)) {
    process.stderr.write(`${program.name} is not on PATH; installing it into ${folder}\n`);
    await mkdir(cache, { recursive: true });
    // Moved into place whole, so that an install that is interrupted, or raced, leaves nothing half done.
    const scratch = await mkdtemp(join(cache, "installing-"));
    try {
      await program.install(join(scratch, "whole"), scratch, stop);
      await rename(join(scratch, "whole"), folder);
    } catch (error) {
      if (!existsSync(folder))
        throw new Error(`could not install ${program.name}: ${(error as Error).message}. ${program.advice}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  return join(folder, program.path);
}

/** Its progress goes to standard error. */
export async function runInstaller(command: string, args: readonly string[], stop?: AbortSignal): Promise<void> {
  const [code] = await once(spawn(command, args, { stdio: ["ignore", 2, 2], signal: stop }), "exit");
  if (code !== 0) throw new Error(`${command} exited with ${code}`);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
