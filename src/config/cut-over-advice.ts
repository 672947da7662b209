import type { ImportedProps } from "./props-import.js";

export interface Advice {
  readonly heading: string;
  readonly lines: readonly string[];
}

/** What an operator must know before the imported settings replace OBP's own limiters. */
export function cutOverAdvice(imported: ImportedProps): Advice[] {
  return [
    { heading: "Changed or left out", lines: imported.remarks },
    { heading: "Still to set here", lines: stillToSet(imported) },
    {
      heading: "Set on OBP before any traffic goes through Envoy, or OBP will see Envoy as every client",
      lines: [
        "trust.proxy.enabled=true",
        "trust.proxy.header=X-Forwarded-For",
        "trust.proxy.peers=<the addresses of your load balancer, Envoy and the limiter>",
        `rate_limiting.exclude_endpoints=${[...new Set([...excluded(imported), "getCurrentConsumerIdentity"])].join(",")}`,
      ],
    },
    {
      heading: "Set on OBP at cut-over, once the limiter runs with mode: enforce",
      lines: ["use_consumer_limits=false", "self_service.rate_limit.enabled=false", "auth.rate_limit.enabled=false"],
    },
    { heading: "Enforced here that OBP did not enforce", lines: newlyEnforced(imported) },
  ].filter(({ lines }) => lines.length > 0);
}

const EXEMPT_IN_BOTH = ["root", "getOAuth2ServerWellKnown"];

function excluded({ props }: ImportedProps): string[] {
  return props.get("rate_limiting.exclude_endpoints")?.value.split(",") ?? EXEMPT_IN_BOTH;
}

function stillToSet({ config: { settings }, props }: ImportedProps): string[] {
  const prefix = props.get("apiPathZero")?.value ?? "obp";
  return [
    "obp.url, redis.url, mongodb.url and an obp.sync credential. No secret was copied.",
    "grpc.listen: 0.0.0.0:50051 and management.listen: 0.0.0.0:8081, unless Envoy shares the limiter's loopback.",
    ...when(!settings["trust.proxy.enabled"], "trust.proxy.enabled: true, if a load balancer will stand before Envoy."),
    ...when(
      settings["trust.proxy.header"].toLowerCase() === "x-real-ip",
      "trust.proxy.header: X-Forwarded-For, unless your balancer overwrites X-Real-IP. Most pass on a client's own.",
    ),
    ...when(
      prefix !== "obp",
      `OBP's apiPathZero is ${prefix}, but the limiter's routes and its own calls to OBP use /obp. OBP must answer there.`,
    ),
  ];
}

function newlyEnforced(imported: ImportedProps): string[] {
  const { settings } = imported.config;
  const quota = settings.use_consumer_limits;
  const anonymous = settings.user_consumer_limit_anonymous_access;
  const uncounted = excluded(imported).filter(
    (name) => ![...EXEMPT_IN_BOTH, "getCurrentConsumerIdentity"].includes(name),
  );
  return [
    ...when(
      quota && !imported.props.has("use_consumer_limits"),
      "The Consumer quota, if your OBP is an older build: use_consumer_limits is not set, and was once off by default.",
    ),
    ...when(
      quota && anonymous !== -1,
      `${anonymous} anonymous calls an hour per address. OBP counts all anonymous callers together, under the defaults.`,
    ),
    ...when(quota, "Calls with a bad credential, and calls to paths that OBP does not serve, count against a quota."),
    ...when(
      quota && uncounted.length > 0,
      `The quota on ${uncounted.join(", ")}. OBP excludes these by name; give each an exempt route in routes_file.`,
    ),
    ...when(
      settings["auth.rate_limit.enabled"] && settings["auth.rate_limit.mode"] === "enforce",
      "The per-address login limits on Direct Login and SIWE. OBP does not know the address there.",
    ),
    ...when(
      settings["self_service.rate_limit.enabled"],
      "Self-service scopes on percent-encoded spellings of their paths.",
    ),
    "A PSD2-CERT header is removed unless it comes from Envoy's TLS handshake or from trust.certificate.peers.",
  ];
}

function when(condition: boolean, line: string): string[] {
  return condition ? [line] : [];
}
