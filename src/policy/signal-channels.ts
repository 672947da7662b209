import type { Call } from "./call.js";
import type { FailOpenStores } from "./fail-open-stores.js";
import type { Identification } from "./identification.js";

/** Which signal channels exist. Only a publish that creates one counts, and OBP's answer does not tell in time. */
export class SignalChannels {
  constructor(
    private readonly ttlMs: number,
    private readonly identification: Identification,
    private readonly stores: FailOpenStores,
  ) {}

  /** A name that could not be read is taken as new. */
  async isNew({ channel }: Call): Promise<boolean> {
    return channel === undefined || (await this.stores.get(mark(channel))) === undefined;
  }

  /** Follows what an allowed call from a verified caller does to its channel. Like OBP's, the lifetime slides. */
  async follow(call: Call, channel: string): Promise<void> {
    if ((await this.identification.identify(call)).kind !== "consumer") return;
    await (call.route.deletesChannel
      ? this.stores.clear(mark(channel))
      : this.stores.set(mark(channel), "1", this.ttlMs));
  }
}

function mark(channel: string): string {
  return `channel:${channel}`;
}
