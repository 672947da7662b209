// The kinds of value that settings and routes have. Each is read from text, as it comes from YAML or the environment.
import { z } from "zod";
import { type AddressRange, parseRange } from "../base/address-ranges.js";
import { YamlFile } from "./yaml-file.js";

export type Value<T> = z.ZodType<T, unknown>;

export type TcpAddress = { readonly host: string; readonly port: number };
export type ListenAddress = TcpAddress | { readonly path: string };

/** `read` gives undefined for text that is not `expected`. A secret is never quoted back. */
export function readAs<T>(expected: string, read: (text: string) => T | undefined, secret = false): Value<T> {
  return z.unknown().transform((input, context) => {
    const value = typeof input === "string" ? read(input) : undefined;
    if (value !== undefined) return value;
    const given = typeof input === "string" && !secret ? `, not ${JSON.stringify(input.slice(0, 80))}` : "";
    context.addIssue(input === undefined ? `is missing: give ${expected}` : `must be ${expected}${given}`);
    return z.NEVER;
  });
}

export const text: Value<string> = readAs("text", (input) => input.trim() || undefined);

export const secret: Value<string> = readAs("text", (input) => input, true);

export function matching(pattern: RegExp, expected: string, isSecret = false): Value<string> {
  return readAs(expected, (input) => (pattern.test(input.trim()) ? input.trim() : undefined), isSecret);
}

export const flag: Value<boolean> = readAs("true or false", (input) => {
  if (/^(true|yes|on)$/i.test(input.trim())) return true;
  return /^(false|no|off)$/i.test(input.trim()) ? false : undefined;
});

export function oneOf<const T extends string>(choices: readonly T[]): Value<T> {
  return readAs(`one of ${choices.join(", ")}`, (input) =>
    choices.find((choice) => choice === input.trim().toLowerCase()),
  );
}

export function wholeNumber(
  min: number,
  max: number,
  expected = `a whole number from ${min} to ${max}`,
): Value<number> {
  return readAs(expected, (input) => {
    // Not "1.000" or "1,000", which are one to some readers and a thousand to others.
    const number = /^[+-]?\d+(_\d+)*(\.00?)?$/.test(input.trim()) ? Number(input.replaceAll("_", "")) + 0 : Number.NaN;
    return number >= min && number <= max ? number : undefined;
  });
}

export const limit: Value<number> = wholeNumber(
  -1,
  Number.MAX_SAFE_INTEGER,
  "a whole number with no separators (-1 for no limit, 0 to block)",
);

/** A YAML list, or text with commas between the items. */
export function listOf<T>(item: Value<T>): Value<T[]> {
  return z.preprocess(
    (input) => (typeof input === "string" ? input.split(",").filter((piece) => piece.trim() !== "") : input),
    z.array(item, "must be a list"),
  );
}

export const timeZone: Value<string> = readAs("a time zone such as UTC or Europe/Berlin", (input) => {
  const name = input.trim();
  // Intl would take BST for Bangladesh's time, and IST for India's.
  if (!/^(utc|gmt)$|\//i.test(name)) return undefined;
  try {
    // Intl mends the letter case, but it also gives old names, such as Asia/Calcutta.
    const known = new Intl.DateTimeFormat("en", { timeZone: name }).resolvedOptions().timeZone;
    return known.toLowerCase() === name.toLowerCase() ? known : name;
  } catch {
    return undefined;
  }
});

/** With no slash at either end. */
export const pathPrefix: Value<string> = readAs(
  "the first segments of a path, such as 0.6/v1",
  (input) => /^\/?([\w.~-]+(?:\/[\w.~-]+)*)\/?$/.exec(input.trim())?.[1],
);

export const addressRange: Value<AddressRange> = readAs("an IP address or a CIDR range", parseRange);

export const origin: Value<string> = readAs(
  "an http:// or https:// URL with no path or password, such as http://obp-api:8080",
  (input) => {
    const url = URL.parse(input);
    return url !== null && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` ? url.origin : undefined;
  },
  true,
);

export function urlOf(...schemes: string[]): Value<string> {
  return readAs(
    `a ${schemes.map((scheme) => `${scheme}://`).join(" or ")} URL, with any special character in its password percent-encoded`,
    (input) => {
      const url = URL.parse(input);
      return url?.hostname && schemes.includes(url.protocol.slice(0, -1)) ? url.href : undefined;
    },
    true,
  );
}

/** It may list several hosts, which URL cannot parse. */
export const mongoUrl: Value<string> = matching(
  /^mongodb(\+srv)?:\/\/[^/\s]+\/[^/?\s@]+(\?\S*)?$/,
  "a mongodb:// URL that names its database, such as mongodb://mongo:27017/limiter",
  true,
);

export interface OperatorToken {
  readonly name: string;
  readonly token: string;
  readonly read_only: boolean;
}

const operatorToken = z.strictObject(
  {
    name: text,
    token: matching(/^[!-~]{16,}$/, "given a token of 16 or more characters, with no spaces", true),
    read_only: flag.default(false),
  },
  "must each have a name, a token and at most read_only",
);

/** From the environment or a secret's file, the list comes as YAML or JSON text. */
export const operatorTokens: Value<OperatorToken[]> = z.preprocess(
  (input) => {
    try {
      return typeof input === "string" ? new YamlFile("", input).content : input;
    } catch {
      return input;
    }
  },
  z
    .array(operatorToken, "must be a list")
    .refine((tokens) => new Set(tokens.map(({ token }) => token)).size === tokens.length, "must not share a token"),
);

export const tcpAddress: Value<ListenAddress> = readAs("HOST:PORT, such as 0.0.0.0:9090", readTcpAddress);

export const hostAndPort: Value<TcpAddress> = readAs(
  "HOST:PORT, such as redis-1:6379",
  (input) => (/\S:\d+\s*$/.test(input) ? readTcpAddress(input) : undefined),
  true,
);

export const tcpOrUnixAddress: Value<ListenAddress> = readAs("HOST:PORT or unix:PATH", (input) => {
  const path = /^unix:(?:\/\/)?(.+)$/.exec(input.trim())?.[1];
  return path === undefined ? readTcpAddress(input) : { path };
});

/** With no host it is loopback: listening to the world takes saying so. */
function readTcpAddress(input: string): TcpAddress | undefined {
  const [, ipv6, name, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(input.trim()) ?? [];
  return Number(port) <= 65535 ? { host: ipv6 ?? (name || "127.0.0.1"), port: Number(port) } : undefined;
}

/** Without the brackets of an IPv6 address. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1|\[::1\])$/i.test(host);
}

/** Where a client on this machine finds a listener. */
export function reachable(address: ListenAddress): ListenAddress {
  return "host" in address && ["0.0.0.0", "::"].includes(address.host) ? { ...address, host: "127.0.0.1" } : address;
}

export function addressText(address: ListenAddress): string {
  if ("path" in address) return `unix:${address.path}`;
  return address.host.includes(":") ? `[${address.host}]:${address.port}` : `${address.host}:${address.port}`;
}
