import { unguardedAddressHeader } from "../../../config/requirements.js";
import type { Settings } from "../../../config/schema.js";
import type { HeaderReadings } from "../../../request/client-address.js";
import { type Finding, ok, problem } from "./finding.js";

/** Fewer say little, since a balancer's health checks carry no client's address. */
const ENOUGH_REQUESTS = 20;

export function clientAddress(settings: Settings, { readable, unreadable, absent }: HeaderReadings): Finding {
  if (!settings["trust.proxy.enabled"]) return ok("it is Envoy's peer, and no header is believed");
  const header = settings["trust.proxy.header"];
  if (unguardedAddressHeader(settings)) {
    return problem(
      `${header} is believed from any peer, so a client can choose its address, even an exempt one`,
      `list the proxies that overwrite ${header} in trust.proxy.peers, or set trust.proxy.header: X-Forwarded-For`,
    );
  }
  const total = readable + unreadable + absent;
  if (total < ENOUGH_REQUESTS) return ok(`it comes from ${header}; ${total} requests are too few to judge that header`);
  if (readable * 2 >= total) return ok(`${header} gave it in ${readable} of ${total} recent requests`);
  return problem(
    `of ${total} recent requests from trusted peers, ${absent} had no ${header} and ${unreadable} had no address in it, ` +
      "so their clients share the proxy's counters",
    "set trust.proxy.header to the header that your proxy writes, or trust.proxy.enabled: false if there is no proxy",
  );
}
