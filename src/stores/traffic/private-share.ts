import ipaddr from "ipaddr.js";
import type { Traffic } from "./traffic-store.js";

const PRIVATE = ["private", "uniqueLocal", "loopback", "linkLocal", "carrierGradeNat"];
/** What is left of a call's weight after a second, so that about a minute's calls count. */
const FADE = 59 / 60;
const CANDIDATES = 3;
/** A call or two say nothing. */
const MIN_CALLS = 30;

/** Most calls coming from one private address is the sign of a balancer that is not in trust.proxy.peers. */
export class PrivateShare {
  private calls = 0;
  private readonly byAddress = new Map<string, number>();

  get value(): number {
    return this.calls < MIN_CALLS ? 0 : Math.max(0, ...this.byAddress.values()) / this.calls;
  }

  addSecond({ totals, lists }: Traffic): void {
    this.calls = this.calls * FADE + totals.allowed + totals.warned + totals.refused;
    for (const [address, calls] of this.byAddress) {
      if (calls < 0.5) this.byAddress.delete(address);
      else this.byAddress.set(address, calls * FADE);
    }
    for (const [address, calls] of lists.busiestAddresses.slice(0, CANDIDATES)) {
      const [network = ""] = address.split("/");
      if (PRIVATE.includes(ipaddr.parse(network).range()))
        this.byAddress.set(address, (this.byAddress.get(address) ?? 0) + calls);
    }
  }
}
