import type { ImportedProps } from "../config/props-import.js";
import { flag } from "../config/values.js";
import type { Generation } from "../obp/generations.js";
import { GENERATIONS, V6, V7 } from "../obp/generations.js";

export interface Advice {
  readonly heading: string;
  readonly lines: readonly string[];
}

/** Props do not tell which generation they are for. */
const A_V7 = `a v7 OBP (one that serves ${V7.identityPath})`;
const A_V6 = "a v6 OBP (an older one; `obp-limiter status` says which yours is)";

/** What an operator must know before the imported settings replace OBP's own limiters. */
export function cutOverAdvice(imported: ImportedProps): Advice[] {
  return [
    { heading: "Changed or left out", lines: imported.remarks },
    { heading: "Still to set here", lines: stillToSet(imported) },
    {
      heading: `Before any traffic goes through Envoy, set on ${A_V7}`,
      lines: [
        "trust.proxy.enabled=true",
        "trust.proxy.header=X-Forwarded-For",
        "trust.proxy.peers=<the addresses of your load balancer, Envoy and the limiter>",
        excluding(imported, EXEMPT_HERE, V7),
      ],
    },
    { heading: `Or set on ${A_V6}`, lines: preparingV6(imported) },
    {
      heading: "At cut-over, set mode: enforce here, run `obp-limiter counters import`, and then set on OBP",
      lines: [
        "use_consumer_limits=false",
        "self_service.rate_limit.enabled=false",
        "auth.rate_limit.enabled=false",
        "A v6 OBP has only the first. Where a prop is set as a variable, such as OBP_USE_CONSUMER_LIMITS, change that.",
      ],
    },
    { heading: "Enforced here that OBP did not enforce", lines: newlyEnforced(imported) },
  ].filter(({ lines }) => lines.length > 0);
}

/** They are what v7 excludes by default. v6 excludes only the first. */
const EXEMPT_HERE = ["root", "getOAuth2ServerWellKnown"];
const LIMITERS_OWN_CALLS = GENERATIONS.flatMap(({ functionsToExclude }) => functionsToExclude);

function excluded({ props }: ImportedProps): string[] | undefined {
  return props
    .get("rate_limiting.exclude_endpoints")
    ?.value.split(",")
    .flatMap((name) => name.trim() || []);
}

function excluding(imported: ImportedProps, byDefault: readonly string[], { functionsToExclude }: Generation): string {
  return `rate_limiting.exclude_endpoints=${[...new Set([...(excluded(imported) ?? byDefault), ...functionsToExclude])].join(",")}`;
}

function preparingV6(imported: ImportedProps): string[] {
  const { props } = imported;
  const isOn = (name: string): boolean => flag.safeParse(props.get(name)?.value).data === true;
  const conflicting = [
    ...["require_scopes_for_all_roles", "require_scopes"].filter(isOn),
    ...when(props.has("require_scopes_for_listed_roles"), "require_scopes_for_listed_roles"),
  ];
  return [
    excluding(imported, ["root"], V6),
    "allow_entitlements_or_scopes=true",
    "Run `obp-limiter obp prepare --dry-run` first, to see what that prop newly permits, and then `obp-limiter obp prepare`.",
    ...when(
      conflicting.length > 0,
      `v6 does not start with that prop beside ${conflicting.join(" or ")}. If you need yours, set use_consumer_limits: false here, and leave the quota to OBP.`,
    ),
    "v6 has no trust.proxy props. For DAuth or Gateway Login, its servlet container must take the client from X-Forwarded-For.",
  ];
}

function stillToSet({ config: { settings }, unsettled }: ImportedProps): string[] {
  return [
    ...unsettled,
    "obp.url, redis.url, mongodb.url and an obp.sync credential. No secret was copied.",
    "grpc.listen: 0.0.0.0:50051 and management.listen: 0.0.0.0:8081, unless Envoy shares the limiter's loopback.",
    ...when(!settings["trust.proxy.enabled"], "trust.proxy.enabled: true, if a load balancer will stand before Envoy."),
    ...when(
      settings["trust.proxy.header"].toLowerCase() === "x-real-ip",
      "trust.proxy.header: X-Forwarded-For, unless your balancer overwrites X-Real-IP. Most pass on a client's own.",
    ),
  ];
}

function newlyEnforced(imported: ImportedProps): string[] {
  const { settings } = imported.config;
  const quota = settings.use_consumer_limits;
  const anonymous = settings.user_consumer_limit_anonymous_access;
  const uncounted = (excluded(imported) ?? []).filter(
    (name) => ![...EXEMPT_HERE, ...LIMITERS_OWN_CALLS].includes(name),
  );
  const zeros = Object.entries(settings).flatMap(([name, value]) =>
    value === 0 && /^rate_limiting_per_|anonymous/.test(name) ? name : [],
  );
  return [
    ...when(
      quota && !imported.props.has("use_consumer_limits"),
      "The Consumer quota, if your OBP is an older build: use_consumer_limits is not set, and was once off by default.",
    ),
    ...when(
      quota && zeros.length > 0,
      `A limit of 0 in ${zeros.join(", ")}, which blocks every call. A v6 OBP takes 0 as no limit; for that, write -1.`,
    ),
    ...when(
      quota && anonymous !== -1,
      `${anonymous} anonymous calls an hour per address. v7 counts all anonymous callers together, under the defaults, and v6 does not count them.`,
    ),
    ...when(quota, "Calls with a bad credential, and calls to paths that OBP does not serve, count against a quota."),
    ...when(quota, "The quota on endpoints of API v2.0.0 and older, which a v6 OBP does not limit."),
    ...when(
      quota && uncounted.length > 0,
      `The quota on ${uncounted.join(", ")}. OBP excludes these by name; give each an exempt route in routes_file.`,
    ),
    ...when(
      settings["auth.rate_limit.enabled"] && settings["auth.rate_limit.mode"] === "enforce",
      "The per-address login limits on Direct Login and SIWE, where v7 does not know the address. v6 has no login limits.",
    ),
    ...when(
      settings["self_service.rate_limit.enabled"],
      "Self-service scopes on percent-encoded spellings of their paths. v6 has no self-service limits.",
    ),
    "A PSD2-CERT header is removed unless it comes from Envoy's TLS handshake or from trust.certificate.peers.",
  ];
}

function when(condition: boolean, line: string): string[] {
  return condition ? [line] : [];
}
