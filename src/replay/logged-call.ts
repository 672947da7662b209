// From a line of a log to the call that the limiters would have been given.

import { stringField } from "../base/json.js";
import type { Config } from "../config/config.js";
import { addressSettingsOf } from "../config/rules.js";
import type { Call } from "../policy/call.js";
import { isLogin, meetsQuota } from "../policy/call.js";
import type { Credential } from "../policy/identity.js";
import { ANONYMOUS, type Identities, type Identity } from "../policy/identity.js";
import { headerValueFor } from "../request/address-headers.js";
import { CallReader } from "../request/call-reader.js";
import { Certificates } from "../request/certificates.js";
import { ClientAddresses } from "../request/client-address.js";
import { RouteTable } from "../request/routes/route-table.js";
import type { Entry } from "./log-entry.js";

/** In place of the real one, which no log holds. */
interface LoggedCredential extends Credential {
  readonly identity: Identity;
}

export const LOGGED_IDENTITIES: Identities = {
  known: (credential) => (credential as LoggedCredential).identity,
  find: async (credential) => (credential as LoggedCredential).identity,
};

const CALLERS = new Map<string | undefined, Identity>([
  ["anonymous", ANONYMOUS],
  ["failed", { kind: "failed", status: 401, body: "" }],
  ["unknown", { kind: "unknown", queued: false }],
]);
/** OBP served the call, so a signal channel that it published to exists. */
const SOME_CONSUMER: Identity = { kind: "consumer", consumerId: "" };

export interface LoggedCall extends Call {
  /** The call is subject to a quota or a group's limits, but the log does not say whose. */
  readonly unnamed: boolean;
  /** Why the call has no address, or perhaps not its client's. */
  readonly doubt: "unclear" | "withoutAddress" | "forwarded" | "ofProxy" | undefined;
}

export class LoggedCallReader {
  private readonly reader: CallReader;
  private readonly addresses: ClientAddresses;
  private readonly header: string;

  constructor(
    { routes, settings }: Config,
    private readonly assumeAnonymous: boolean,
  ) {
    const ignore = (): void => undefined;
    const addressSettings = addressSettingsOf(settings);
    this.header = addressSettings.proxyHeader;
    this.addresses = new ClientAddresses(addressSettings, ignore);
    this.reader = new CallReader(new RouteTable(routes), this.addresses, new Certificates([], ignore));
  }

  read(entry: Entry): LoggedCall {
    const { method, path, status, logged } = entry;
    const header = entry.header ?? this.asFound(logged);
    // No address is better than a proxy's, which would be blamed for all its clients.
    const unclear = entry.ambiguous === true || (header === undefined && this.addresses.trusts(entry.peer));
    const { route, client, channel, findings } = this.reader.read({
      method,
      path,
      headers: { [this.header]: header ?? "" },
      peer: unclear ? undefined : entry.peer,
      body: undefined,
      peerCertificate: "",
    });
    const consumerId = stringField(logged, "consumer");
    const named: Identity | undefined = consumerId
      ? { kind: "consumer", consumerId }
      : CALLERS.get(stringField(logged, "caller"));
    const unnamed = named === undefined && (meetsQuota(route) || (route.group !== undefined && !isLogin(route)));
    const identity = named ?? (status < 400 && !this.assumeAnonymous ? SOME_CONSUMER : ANONYMOUS);
    const fromGateway = stringField(logged, "gateway") !== undefined;
    const credential: LoggedCredential = { key: "", headers: [], fromGateway, fallback: undefined, identity };
    return {
      // Were such calls taken as anonymous, every busy Consumer would seem to be refused.
      route: unnamed && !this.assumeAnonymous ? { ...route, exempt: true, group: undefined } : route,
      client,
      credential,
      account: stringField(logged, "account"),
      channel: stringField(logged, "channel") ?? channel,
      findings,
      unnamed,
      doubt: unclear ? "unclear" : this.doubtOn(client?.address, entry),
    };
  }

  /** The shipped log has no header but X-Forwarded-For, so the limiter adds the address that it found in another. */
  private asFound(logged: unknown): string | undefined {
    const address = stringField(logged, "address");
    return address && headerValueFor(this.header, address);
  }

  private doubtOn(address: string | undefined, { peer, header }: Entry): LoggedCall["doubt"] {
    if (address === undefined) return "withoutAddress";
    if (address === peer && header?.includes(",")) return "forwarded";
    return this.addresses.isListedPeer(address) ? "ofProxy" : undefined;
  }
}
