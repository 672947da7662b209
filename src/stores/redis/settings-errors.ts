export const NO_ADDRESS = "the Cluster announces no address for a node; give it cluster-announce-ip";

const NO_SUCH_DATABASE = /DB index is out of range/;

const SETTINGS_ERRORS: readonly (readonly [signs: RegExp, setting: string])[] = [
  [
    /CROSSSLOT|^MOVED |cluster support disabled|unknown command '(eval|sentinel)|announces no address/i,
    "redis.topology",
  ],
  [/^Sentinel: .*(WRONGPASS|NOAUTH|NOPERM)/, "redis.sentinel.password"],
  [/WRONGPASS|NOAUTH|NOPERM|ACL failure/, "redis.url"],
  [NO_SUCH_DATABASE, "redis.url"],
  [/certificate|SSL routines/, "the TLS settings"],
  [/No such master|got an invalid reply/, "redis.sentinel.name"],
];

/** Picks out of Redis's errors one that comes of wrong settings, which no waiting will mend. */
export class SettingsErrors {
  private found: string | undefined;

  note({ message }: Error): void {
    const [, setting] = SETTINGS_ERRORS.find(([signs]) => signs.test(message)) ?? [];
    if (setting !== undefined) this.found ??= `Redis rejects ${setting}: ${message.trim()}`;
  }

  /** One node's error does not matter while Redis works, unless ioredis has gone on in the wrong database. */
  current(failing: boolean): string | undefined {
    if (!failing && !NO_SUCH_DATABASE.test(this.found ?? "")) this.found = undefined;
    return this.found;
  }
}
