import { readText } from "../base/text-file.js";
import { loadConfig } from "../config/config.js";
import { cutOverAdvice } from "../config/cut-over-advice.js";
import { importProps } from "../config/props-import.js";
import { missingForServe } from "../config/requirements.js";
import { print, remark } from "./output.js";

export function checkConfig(file: string | undefined): void {
  const { settings, routes, scopes } = loadConfig({ file, environment: process.env });
  print(
    `ok${file === undefined ? " (no file was named, so only the environment was checked)" : ""}: ${routes.length} routes, ${scopes.size} self-service scopes, mode ${settings.mode}`,
  );
  // No error, since a deployment's environment usually supplies these and CI's does not.
  const missing = missingForServe(settings, "shared");
  if (missing.length > 0)
    remark("To serve, the environment must supply the rest:", ...missing.map((line) => `  ${line}`));
}

export function importConfig(file: string): void {
  const imported = importProps(file, readText(file, { lenient: true }));
  process.stdout.write(imported.yaml);
  for (const { heading, lines } of cutOverAdvice(imported))
    remark("", `# ${heading}:`, ...lines.map((line) => `#   ${line}`));
}
