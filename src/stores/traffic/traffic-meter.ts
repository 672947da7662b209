import { repeat } from "../../base/loops.js";
import type { Call } from "../../policy/call.js";
import { outcomeOf } from "../../policy/call.js";
import { SECOND } from "../../policy/periods.js";
import type { Verdict } from "../../policy/verdict.js";
import { BusiestNetworks } from "./busiest-networks.js";
import { HeavyHitters } from "./heavy-hitters.js";
import { PrivateShare } from "./private-share.js";
import { forEachList, type List, noCalls, stepAt, type TrafficStore } from "./traffic-store.js";

/** How many of each list a replica reports each second. */
const REPORTED = 50;
/** Lets the networks be added up from some 64,000 addresses a second, which is more than a replica decides. */
const ADDRESS_OVERFLOWS = 64;

/** Who would have been refused, and by what. It is a list's entry as JSON. */
export type ShadowTrip = readonly [
  limiter: string,
  scope: string | null,
  address: string | null,
  consumerId: string | null,
];

/** Counts this replica's calls, and adds them to the fleet's once a second. */
export class TrafficMeter {
  readonly privateShare = new PrivateShare();
  private totals = noCalls();
  private lists = newLists();
  private readonly networks = new BusiestNetworks();

  constructor(
    private readonly store: TrafficStore,
    private readonly now: () => number,
    stop: AbortSignal,
  ) {
    // A report that fails is dropped. The store logs its own outage, and marks the step as incomplete.
    void repeat(
      SECOND.ms,
      stop,
      () => this.report(),
      () => undefined,
    );
  }

  count(call: Call, verdict: Verdict): void {
    const { lists } = this;
    const { caller, shadowTrip } = call.findings;
    const address = call.client?.group;
    const consumerId = caller?.kind === "consumer" ? caller.consumerId : undefined;
    const outcome = outcomeOf(call, verdict);
    this.totals[outcome]++;
    if (address !== undefined) lists.busiestAddresses.count(address);
    if (consumerId !== undefined) lists.busiestConsumers.count(consumerId);
    if (outcome === "refused") {
      if (address !== undefined) lists.refusedAddresses.count(address);
      if (consumerId !== undefined) lists.refusedConsumers.count(consumerId);
    }
    if (shadowTrip !== undefined) {
      const { limiter, group, scope = group } = shadowTrip;
      const who =
        consumerId !== undefined && (limiter === "consumer" || limiter === "group")
          ? [null, consumerId]
          : [address, null];
      lists.shadowTrips.count(JSON.stringify([limiter, scope, ...who]));
    }
  }

  private async report(): Promise<void> {
    const { totals, lists } = this;
    const step = stepAt(this.now());
    this.totals = noCalls();
    this.lists = newLists();
    const busiestNetworks = await this.networks.take(step, lists.busiestAddresses.all(), REPORTED);
    const traffic = { totals, lists: { ...forEachList((list) => lists[list].top(REPORTED)), busiestNetworks } };
    this.privateShare.addSecond(traffic);
    await this.store.add(step, traffic);
  }
}

function newLists(): Record<List, HeavyHitters> {
  return forEachList((list) => new HeavyHitters(list === "busiestAddresses" ? ADDRESS_OVERFLOWS : 0));
}
