import { text } from "node:stream/consumers";
import { readText } from "../base/text-file.js";
import { loadConfig } from "../config/config.js";
import { importProps } from "../config/props-import.js";
import { missingForServe } from "../config/requirements.js";
import { cutOverAdvice } from "./cut-over-advice.js";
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

export async function importConfig(files: readonly string[]): Promise<void> {
  const read = (file: string): string => readText(file, { lenient: true });
  const piped = files.includes("-") ? await text(process.stdin) : "";
  const inputs = files.map((file) =>
    file === "-" ? { file: "standard input", text: piped } : { file, text: read(file) },
  );
  const imported = importProps(inputs, read);
  process.stdout.write(imported.yaml);
  for (const { heading, lines } of cutOverAdvice(imported))
    remark("", `# ${heading}:`, ...lines.map((line) => `#   ${line}`));
}
