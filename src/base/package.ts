import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file that ships with the package. This module is two folders deep in the source and in the bundle alike. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export const PACKAGE: { readonly version: string; readonly description: string } = JSON.parse(
  readFileSync(packageFile("package.json"), "utf8"),
);
