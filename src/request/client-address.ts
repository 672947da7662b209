import { LRUCache } from "lru-cache";
import { canonicalAddress } from "../base/address.js";
import { type AddressRange, AddressRanges, networkOf, rangeText } from "../base/address-ranges.js";
import type { Client } from "../policy/call.js";
import { type HttpRequest, headerOf } from "./http-request.js";

export interface AddressSettings {
  readonly trustProxy: boolean;
  /** In lower case. */
  readonly proxyHeader: string;
  readonly proxyPeers: readonly AddressRange[];
  readonly exempt: readonly AddressRange[];
  readonly ipv6Prefix: number;
}

/** Far more hops than any real chain has. */
const MAX_HOPS = 32;

export class ClientAddresses {
  private readonly peers: AddressRanges;
  private readonly exempt: AddressRanges;
  private readonly groups = new LRUCache<string, string>({ max: 50_000 });

  constructor(
    private readonly settings: AddressSettings,
    private readonly onFallback: () => void,
  ) {
    this.peers = AddressRanges.of(settings.proxyPeers);
    this.exempt = AddressRanges.of(settings.exempt);
  }

  of(request: HttpRequest): Client | undefined {
    const address = this.settings.trustProxy ? this.behindProxies(request) : request.peer;
    if (address === undefined) return undefined;
    return { address, group: this.groupOf(address), exempt: this.exempt.has(address) };
  }

  /** Reads the chain from the right, since each hop vouches only for the entry that it appended. */
  private behindProxies(request: HttpRequest): string | undefined {
    const { peer } = request;
    if (peer !== undefined && !this.peers.isEmpty && !this.peers.has(peer)) return peer;
    const chain = (headerOf(request, this.settings.proxyHeader) ?? "").split(",").slice(-MAX_HOPS);
    if (this.settings.proxyHeader === "x-forwarded-for" && appendedByEnvoy(chain.at(-1), peer)) chain.pop();

    let nearest = peer;
    for (const entry of chain.reverse()) {
      const address = canonicalAddress(entry);
      if (address === undefined) {
        if (entry !== "") this.onFallback();
        break;
      }
      nearest = address;
      if (!this.peers.has(address)) break;
    }
    return nearest;
  }

  private groupOf(address: string): string {
    if (!address.includes(":")) return address;
    let group = this.groups.get(address);
    if (group === undefined) {
      group = rangeText(networkOf(address, this.settings.ipv6Prefix));
      this.groups.set(address, group);
    }
    return group;
  }
}

/** Where Envoy is set not to append, dropping the last entry would hand the choice to the client. */
function appendedByEnvoy(last: string | undefined, peer: string | undefined): boolean {
  // For these two peers Envoy appends its machine's address instead.
  if (peer === "127.0.0.1" || peer === "::1") return true;
  return last !== undefined && peer !== undefined && canonicalAddress(last) === peer;
}
