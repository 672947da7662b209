export const NO_ADDRESS = "the Cluster announces no address for a node; give it cluster-announce-ip";

/** Errors that are transient. Redis 6 puts the code after the script's name. */
const TRANSIENT =
  /\b(OOM|READONLY|LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MISCONF|NOREPLICAS|NOSCRIPT)\b|max number of clients|Too many Cluster redirections/;

const SETTINGS_ERRORS: readonly (readonly [signs: RegExp, setting: string])[] = [
  [
    /CROSSSLOT|^MOVED |cluster support disabled|unknown command '(eval|sentinel)|announces no address/i,
    "redis.topology",
  ],
  [/^Sentinel: .*(WRONGPASS|NOAUTH|NOPERM)/, "redis.sentinel.password"],
  [/WRONGPASS|NOAUTH|NOPERM|ACL failure/, "redis.url"],
  [/DB index is out of range|SELECT is not allowed/, "redis.url"],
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

  /** Each version of Redis words it differently, so any refusal that is not known to be transient counts. */
  noteFailedProbe({ name, message }: Error): void {
    if (name !== "ReplyError" || TRANSIENT.test(message)) return;
    this.found ??= `Redis rejects the limiter's scripts, which need Redis 6.2 or later and its TIME command: ${message.trim()}`;
  }

  /** One node's error does not matter while Redis works. */
  current(failing: boolean): string | undefined {
    if (!failing) this.found = undefined;
    return this.found;
  }
}
