import { LRUCache } from "lru-cache";
import { ipv4Behind, isLocalNat64 } from "../base/address.js";
import { type AddressRange, AddressRanges, networkOf, rangeText } from "../base/address-ranges.js";
import type { Client } from "../policy/call.js";
import { FORWARDED_FOR, type HopReader, hopReaderFor } from "./address-headers.js";
import { type HttpRequest, headerOf } from "./http-request.js";

export interface AddressSettings {
  readonly trustProxy: boolean;
  /** In lower case. */
  readonly proxyHeader: string;
  readonly proxyPeers: readonly AddressRange[];
  readonly exempt: readonly AddressRange[];
  readonly ipv6Prefix: number;
}

/** What the header gave, in recent requests from trusted peers. */
export type HeaderReadings = Record<"readable" | "unreadable" | "absent", number>;

/** A CDN, two balancers and a portal are four. */
const MAX_HOPS = 8;
/** At this many the readings are halved, so that a change in the traffic soon shows. */
const MAX_READINGS = 1000;

export class ClientAddresses {
  readonly readings: HeaderReadings = { readable: 0, unreadable: 0, absent: 0 };
  private readonly peers: AddressRanges;
  private readonly exempt: AddressRanges;
  private readonly hopAt: HopReader;
  private readonly ipv6Clients = new LRUCache<string, Client>({ max: 50_000 });

  constructor(
    private readonly settings: AddressSettings,
    private readonly onFallback: () => void,
  ) {
    this.peers = AddressRanges.of(settings.proxyPeers);
    this.exempt = AddressRanges.of(settings.exempt);
    this.hopAt = hopReaderFor(settings.proxyHeader);
  }

  of(request: HttpRequest): Client | undefined {
    const address = this.trusts(request.peer) ? this.behindProxies(request) : request.peer;
    if (address === undefined) return undefined;
    if (!address.includes(":")) return this.client(address, address);
    let client = this.ipv6Clients.get(address);
    if (client === undefined) {
      client = this.client(address, this.ipv6Group(address));
      this.ipv6Clients.set(address, client);
    }
    return client;
  }

  /** Whether the header is believed when this peer sends it. */
  trusts(peer: string | undefined): boolean {
    return this.settings.trustProxy && (peer === undefined || this.peers.isEmpty || this.peers.has(peer));
  }

  isListedPeer(address: string): boolean {
    return this.peers.has(address);
  }

  private client(address: string, group: string): Client {
    const { trustProxy, proxyHeader } = this.settings;
    return { address, group, exempt: this.exempt.has(address), unlogged: trustProxy && proxyHeader !== FORWARDED_FOR };
  }

  /** Reads the chain from the right, since each hop vouches only for the entry that it appended. */
  private behindProxies(request: HttpRequest): string | undefined {
    const { peer } = request;
    const chain = headerOf(request, this.settings.proxyHeader) ?? "";
    let end = this.settings.proxyHeader === FORWARDED_FOR ? this.endBeforeEnvoy(chain, peer) : chain.length;
    let nearest = peer;
    let reading: keyof HeaderReadings = "absent";
    for (let hops = 0; hops < MAX_HOPS && end > 0; hops++) {
      const { address, rest } = this.hopAt(chain, end);
      reading = address === undefined ? "unreadable" : "readable";
      if (address === undefined) break;
      nearest = address;
      end = this.peers.has(address) ? rest : 0;
    }
    if (reading === "unreadable") this.onFallback();
    // With no peer it is doctor's own Check.
    if (peer !== undefined) this.note(reading);
    return nearest;
  }

  /** Where Envoy is set not to append, dropping the last entry would hand the choice to the client. */
  private endBeforeEnvoy(chain: string, peer: string | undefined): number {
    const { address, rest } = this.hopAt(chain, chain.length);
    // For these two peers Envoy appends its machine's address instead.
    const appended = peer === "127.0.0.1" || peer === "::1" || (peer !== undefined && address === peer);
    return appended ? rest : chain.length;
  }

  private note(reading: keyof HeaderReadings): void {
    const { readings } = this;
    if (++readings[reading] < MAX_READINGS) return;
    readings.readable >>= 1;
    readings.unreadable >>= 1;
    readings.absent >>= 1;
  }

  /** A translator's network holds every IPv4 client, and so is not one client's. */
  private ipv6Group(address: string): string {
    if (isLocalNat64(address)) return ipv4Behind(address) ?? address;
    return ipv4Behind(address) ?? rangeText(networkOf(address, this.settings.ipv6Prefix));
  }
}
