import { readFileSync } from "node:fs";
import type { ConnectNodeAdapterOptions } from "@connectrpc/connect-node";
import { packageFile } from "../../base/package.js";
import { withoutQuery } from "../../request/routes/spellings.js";

const FILES = [
  ["/", "index.html", "text/html"],
  ["/main.js", "main.js", "text/javascript"],
  ["/main.css", "main.css", "text/css"],
] as const;

const HEADERS = {
  // Nothing comes from elsewhere, and no other page may frame the buttons.
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "cache-control": "no-cache",
};

/** The console's page. It holds no data, so it needs no token: it asks for one when the API does. */
export function consoleFiles(): ConnectNodeAdapterOptions["fallback"] {
  const files = new Map<string, { body: Buffer; type: string }>(
    FILES.map(([path, name, type]) => [path, { body: readFileSync(packageFile(`dist/console/${name}`)), type }]),
  );
  return ({ method, url = "" }, response) => {
    const file = method === "GET" || method === "HEAD" ? files.get(withoutQuery(url)) : undefined;
    response.writeHead(file ? 200 : 404, {
      ...HEADERS,
      "content-type": `${file?.type ?? "text/plain"}; charset=utf-8`,
    });
    response.end(file?.body ?? "The console is at /\n");
  };
}
