// Bundles the command and the console into dist. One file to load starts in well under half the time of a thousand.
import { chmodSync, rmSync } from "node:fs";
import { build } from "esbuild";

const common = { bundle: true, format: "esm", logLevel: "warning" };

rmSync("dist", { recursive: true, force: true });
await build({
  ...common,
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist/cli",
  platform: "node",
  target: "node20",
  // Each command loads only what it imports.
  splitting: true,
  // For the libraries that are CommonJS.
  banner: {
    js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
  },
});
await build({
  ...common,
  entryPoints: ["src/console/index.html", "src/console/main.tsx", "src/console/main.css"],
  outdir: "dist/console",
  minify: true,
  loader: { ".html": "copy" },
});
chmodSync("dist/cli/main.js", 0o755);
