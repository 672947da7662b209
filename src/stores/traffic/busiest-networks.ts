import { forEachInSlices } from "../../base/slices.js";
import { HeavyHitters } from "./heavy-hitters.js";
import type { Ranking } from "./traffic-store.js";

/** What one site is commonly given. */
const IPV6_PREFIX = 48;

/** Adds up addresses by /24 and /48, away from Check's path. */
export class BusiestNetworks {
  private step: number | undefined;
  private networks = new HeavyHitters();

  /**
   * Counts these addresses, and takes out the busiest networks. The others stay until the step ends, so that a slow scan
   * adds up until it is among them.
   */
  async take(step: number, addresses: Iterable<readonly [string, number]>, length: number): Promise<Ranking> {
    if (step !== this.step) this.networks = new HeavyHitters();
    this.step = step;
    await forEachInSlices(addresses, ([address, calls]) => this.networks.count(networkAround(address), calls));
    return this.networks.take(length);
  }
}

/** Cuts the canonical spelling, since parsing each address of a flood would cost more than deciding its call. */
function networkAround(group: string): string {
  if (!group.includes(":")) return `${group.slice(0, group.lastIndexOf("."))}.0/24`;
  const [address = "", prefix] = group.split("/");
  if (Number(prefix) <= IPV6_PREFIX) return group;
  const [head = ""] = address.split("::");
  const site = head.split(":", IPV6_PREFIX / 16).join(":");
  return `${site.replace(/(:0)+$/, "")}::/${IPV6_PREFIX}`;
}
